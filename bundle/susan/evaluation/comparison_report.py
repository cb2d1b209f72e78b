"""The tables and page of a comparison of methods."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from susan.evaluation.agreement_report import AGREEMENT, PAIRS, write_agreement
from susan.evaluation.by_subject import MEAN, METRICS, BySubject, TableRow
from susan.evaluation.statistics import Difference, Summary
from susan.io.owned import Table
from susan.reports.page import write_page
from susan.reports.pictures import figure_uri

PANELS = 5  # box plots side by side
CASES = Table(
    "comparison_cases.csv",
    ("method", "case", "subject", "label", *METRICS, "trained_on", "notes", "exam", "series"),
    key=("method", "case", "label"),
)
SUMMARY = Table(
    "comparison_summary.csv",
    ("metric", "label", "method", *Summary._fields, "missing", "empty"),
    key=("metric", "label", "method"),
)
TESTS = Table(
    "comparison_tests.csv",
    ("metric", "label", "first", "second", *Difference._fields, "p_holm"),
    key=("metric", "label", "first", "second"),
)
FILES = (*(table.name for table in (CASES, SUMMARY, TESTS, PAIRS, AGREEMENT)), "comparison.html")


class Worst(NamedTuple):
    method: str
    case: str
    dice: float
    picture: str
    reference: str


def write_comparison(
    folder: Path,
    rows: list[TableRow],
    measured: list[TableRow],
    names: Sequence[str],
    worst: list[Worst],
    warnings: list[str],
) -> tuple[str, Path]:
    """Write the tables and the page. Return a summary for the terminal, and the page's path."""
    titles: dict[Any, str] = {**dict(enumerate(names, 1)), MEAN: "mean of labels"}
    scores = BySubject(rows)
    summaries = scores.summaries()
    tests = scores.tests()
    missing, empty = (
        Counter((row["method"], label) for row in chosen for label in (row["label"], MEAN))
        for chosen in (
            [row for row in rows if row["missing"]],
            [row for row in rows if not row["missing"] and np.isinf(row["assd_mm"])],
        )
    )
    labels = len({row["label"] for row in rows})
    for row in summaries:
        key = row["method"], row["label"]
        row |= {"missing": missing[key] // (labels if row["label"] == MEAN else 1), "empty": empty[key]}
    for table, own in ((CASES, rows), (SUMMARY, summaries), (TESTS, tests)):
        table.write(folder, own)
    metrics = {metric: METRICS[metric] for metric, _ in scores.values}
    plots = {metric: _box_plots(scores, metric, titles) for metric in metrics}
    cases, subjects = (len({row[key] for row in rows}) for key in ("case", "subject"))
    size = f"{cases} cases of {subjects} subject{'s' * (subjects > 1)}" if cases > 1 else "1 case"
    page = {"summaries": summaries, "tests": tests, "worst": worst, "warnings": warnings, "size": size}
    page |= {"metrics": metrics, "plots": plots, "titles": titles, "labels": names}
    page |= write_agreement(folder, measured, titles)
    overall = {row["method"]: row for row in summaries if row["metric"] == "dice"}  # the last label is the mean
    line = "{method}: Dice {mean:.3f}"
    if subjects > 1:
        line += " (95% interval {mean_low:.3f} to {mean_high:.3f})"
    summary = "\n".join([size, *(line.format(**row) for row in overall.values())])
    return summary, write_page(folder / "comparison.html", "comparison.html", **page)


def _box_plots(scores: BySubject, metric: str, titles: dict[Any, str]) -> str:
    from matplotlib.figure import Figure

    panels = {label: methods for (own, label), methods in scores.values.items() if own == metric}
    names = list(next(iter(panels.values())))
    columns = min(len(panels), PANELS)
    lines = -(-len(panels) // PANELS)
    figure = Figure((12, lines * (0.9 + 0.33 * len(names))), layout="constrained")
    for index, (label, methods) in enumerate(panels.items()):
        axes = figure.add_subplot(lines, columns, index + 1)
        places = range(0, -len(names), -1)
        every = np.concatenate(list(methods.values()))
        beyond = 1.2 * every[np.isfinite(every)].max(initial=1)
        drawn = [values[~np.isnan(values)].clip(max=beyond) for values in methods.values()]
        axes.boxplot(drawn, positions=places, orientation="horizontal", widths=0.6, flierprops={"markersize": 3})
        if np.isinf(every).any():
            axes.axvline(beyond, color="red", linewidth=0.8, linestyle=":")
            axes.set_xlabel("infinite values lie on the red line", fontsize=8)
        axes.locator_params("x", nbins=4)
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.set_yticks(places, [name if index % columns == 0 else "" for name in names], parse_math=False)
        axes.set_title(titles[label], fontsize=10)
        axes.tick_params(labelsize=9)
    return figure_uri(figure)
