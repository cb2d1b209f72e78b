"""The tables and plots of measurements from masks against those from references."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from susan.evaluation.agreement import GROUP, MEASURES, Agreement, tabulate_agreement
from susan.io.owned import Table
from susan.knee.morphometry.measures import ALL, MeasureRow
from susan.reports.pictures import figure_uri

PANELS = 4  # side by side
PAIRS = Table(
    "comparison_measures.csv", ("case", "subject", *GROUP, "reference", "mask", "exam", "series"), key=("case", *GROUP)
)
AGREEMENT = Table("comparison_agreement.csv", (*GROUP, "subjects", "unmeasured", *Agreement._fields), key=GROUP)


def write_agreement(folder: Path, pairs: Sequence[MeasureRow], titles: dict[Any, str]) -> dict[str, Any]:
    """Write the tables of measurements and of their agreement, and return what the page shows of them."""
    rows = tabulate_agreement(pairs)
    PAIRS.write(folder, pairs)
    AGREEMENT.write(folder, rows)
    present = {name: title for name, title in MEASURES.items() if any(row["measure"] == name for row in rows)}
    plots = {name: _plot([row for row in pairs if row["measure"] == name], titles) for name in present}
    return {"agreements": rows, "measures": present, "agreement_plots": plots}


def _plot(pairs: Sequence[MeasureRow], titles: dict[Any, str]) -> str:
    from matplotlib.figure import Figure

    panels = list(dict.fromkeys((row["label"], row["region"]) for row in pairs))
    methods = list(dict.fromkeys(row["method"] for row in pairs))
    lines = -(-len(panels) // PANELS)
    figure = Figure((12, 2.4 * lines + 0.6), layout="constrained")
    drawn = list[Any]()
    for index, (label, region) in enumerate(panels, 1):
        axes = figure.add_subplot(lines, PANELS, index)
        own = [row for row in pairs if (row["label"], row["region"]) == (label, region) and row["mask"] is not None]
        drawn = []
        for method in methods:
            points = [(row["reference"], row["mask"] - row["reference"]) for row in own if row["method"] == method]
            drawn.append(axes.scatter([x for x, _ in points], [y for _, y in points], 12))
        axes.axhline(0, color="black", linewidth=0.6)
        axes.locator_params(nbins=4)
        axes.set_title(titles[label] if region == ALL else f"{titles[label]}, {region}", fontsize=10)
    figure.supxlabel("reference", fontsize=10)
    figure.supylabel("mask minus reference", fontsize=10)
    for text in figure.legend(drawn, methods, loc="outside upper center", ncols=PANELS).get_texts():
        text.set_parse_math(False)
    return figure_uri(figure)
