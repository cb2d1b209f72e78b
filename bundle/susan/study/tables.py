"""Tables 2 and 3 of the paper, and the page of a study."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import susan
from susan.evaluation.by_subject import MEAN, BySubject, TableRow
from susan.evaluation.statistics import holm
from susan.io.outcome import Outcome
from susan.io.tables import write_table
from susan.reports.page import write_page
from susan.reports.training import curve_plots
from susan.study.arms import ARMS, SWEEP
from susan.study.baselines import ORACLE, UNREGISTERED
from susan.study.split import TEST

METHODS = {name: arm.title for name, arm in ARMS.items() if not name.startswith(("fcn", "paper-"))} | {
    "multi-atlas": "Multi-atlas",
    "direct": "Direct, label-free choice",
    ORACLE: "Direct, oracle",
    UNREGISTERED: "Unregistered vote",
}
SHORT = {"dice": "Dice", "central_voe": "VOE", "assd_mm": "ASSD (mm)"}  # the metrics of table 3
Results = dict[str, dict[str, Any]]


def write_study(folder: Path, labels: Sequence[str], results: Results, facts: dict[str, Any]) -> Outcome:
    """Compare the masks in a study's folder, and write its tables and its report."""

    def compare(output: str, titles: dict[str, str]) -> BySubject:
        methods = [f"{title}={folder / 'masks' / name}" for name, title in titles.items()]
        return BySubject(susan.compare(folder / "data" / TEST, folder / output, *methods, labels=labels).rows)

    scores = compare("comparison", METHODS)
    sweep = compare("sweep", {name: ARMS[name].title for name in SWEEP})
    names: dict[Any, str] = {**dict(enumerate(labels, 1)), MEAN: "mean"}
    tables = {
        "table2": ("Table 2: the weight of the segmentation branch", _table_2(sweep, names, results)),
        "table3": ("Table 3: accuracy", _table_3(scores, names)),
        "differences": (
            "Mean Dice of the default recipe, minus that of each other method",
            _differences(scores, MEAN if len(labels) > 1 else 1),
        ),
        "times": ("Training, and time a scan", _times(results)),
    }
    for name, (_, rows) in tables.items():
        write_table(folder / f"{name}.csv", list(rows[0]), rows)
    warnings = [f"{arm.title}: {text}" for name, arm in ARMS.items() for text in results[f"train-{name}"]["warnings"]]
    plots = curve_plots({ARMS[name].title: results[f"fcn-{name}"]["curve"] for name in SWEEP})
    page = {"facts": facts | {"Atlases": results["atlases"]["count"]}, "tables": dict(tables.values()), "plots": plots}
    report = write_page(folder / "report.html", "study.html", warnings=warnings, **page)
    text = "\n\n".join(f"{title}\n\n{_format_markdown(rows)}" for title, rows in tables.values())
    return Outcome(text + "\n", report, rows=tables["table3"][1], warnings=warnings)


def _format_spread(values: Any) -> str:
    values = np.array(values)[~np.isnan(values)]
    if infinite := np.isinf(values).sum():
        return f"inf in {infinite} of {len(values)}"
    return f"{values.mean():.3f} ± {values.std(ddof=1):.3f}" if len(values) > 1 else ""


def _table_2(sweep: BySubject, names: dict[Any, str], results: Results) -> list[TableRow]:
    def fcn(name: str) -> TableRow:
        found = results[f"fcn-{name}"]
        return {"FCN-score": _format_spread(found["all"]), "FCN-score within labels": _format_spread(found["labelled"])}

    dice = {f"{names[label]} Dice": methods for (metric, label), methods in sweep.values.items() if metric == "dice"}
    rows = [
        {"Weight": weight} | fcn(name) | {column: _format_spread(own[ARMS[name].title]) for column, own in dice.items()}
        for name, weight in SWEEP.items()
    ]
    return [*rows, {"Weight": "real test scans"} | fcn("real") | dict.fromkeys(dice, "")]


def _table_3(scores: BySubject, names: dict[Any, str]) -> list[TableRow]:
    keys = [(metric, label) for label in names for metric in SHORT if label != MEAN or metric == "dice"]
    columns = {f"{names[key[1]]} {SHORT[key[0]]}": scores.values[key] for key in keys if key in scores.values}
    return [
        {"Method": title} | {name: _format_spread(own[title]) for name, own in columns.items()}
        for title in METHODS.values()
    ]


def _differences(scores: BySubject, label: object) -> list[TableRow]:
    """The study's tests are fixed beforehand, and corrected among themselves: the default against each other method."""
    named = ("dice", label, METHODS["default"])
    tests = [row for row in scores.tests() if (row["metric"], row["label"], row["first"]) == named]
    return [
        {
            "Method": row["second"],
            "Difference": round(row["difference"], 3),
            "95% from": round(row["low"], 3),
            "95% to": round(row["high"], 3),
            "p": f"{row['p']:.2g}",
            "p, Holm": f"{corrected:.2g}",
        }
        for row, corrected in zip(tests, holm([row["p"] for row in tests]), strict=True)
    ]


def _times(results: Results) -> list[TableRow]:
    titles = {name: arm.title for name, arm in ARMS.items()} | METHODS | {"registrations": "One registration"}
    columns = {"Steps": "steps", "Training minutes": "minutes", "Seconds a scan": "seconds", "Not ok": "doubted"}
    found = {title: results.get(f"train-{name}", {}) | results.get(name, {}) for name, title in titles.items()}
    return [
        {"Method": title} | {column: round(own[key], 1) if key in own else "" for column, key in columns.items()}
        for title, own in found.items()
        if own
    ]


def _format_markdown(rows: list[TableRow]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(str, row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
