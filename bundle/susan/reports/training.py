"""The report of a training run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from susan.reports.page import write_page
from susan.reports.pictures import figure_uri

COLUMNS = 5


class Example(NamedTuple):
    picture: str
    doubts: str


def write_training_report(folder: Path, curves: Mapping[str, list[dict[str, float]]], **values: Any) -> Path:
    return write_page(folder / "report.html", "training.html", plots=curve_plots(curves), **values)


def curve_plots(curves: Mapping[str, list[dict[str, float]]]) -> dict[str, str]:
    return {title: _plot(rows) for title, rows in curves.items() if rows}


def _plot(rows: list[dict[str, float]]) -> str:
    """A small panel for each quantity, against the step."""
    from matplotlib.figure import Figure

    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in ("step", "part")]
    lines = -(-len(names) // COLUMNS)
    figure = Figure((12, 1.9 * lines), layout="constrained")
    for index, name in enumerate(names, 1):
        steps, values = zip(*((row["step"], row[name]) for row in rows if name in row), strict=True)
        axes = figure.add_subplot(lines, COLUMNS, index)
        axes.plot(steps, values, linewidth=0.8, marker="." if len(steps) < 30 else "")
        axes.set_title(name, fontsize=10)
        axes.set_xlabel("step", fontsize=8)
        axes.tick_params(labelsize=8)
    return figure_uri(figure)
