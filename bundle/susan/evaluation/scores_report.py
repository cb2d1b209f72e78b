"""The table and page of an evaluation."""

from pathlib import Path
from typing import Any

import numpy as np

from susan.analysis.metrics import Scores
from susan.io.case import IDENTITY
from susan.io.owned import Table
from susan.reports.page import write_page

TABLE = Table(
    "metrics.csv", ("case", "label", *Scores._fields, "notes", "central_voe", "name", *IDENTITY), ("case", "label")
)
FILES = (TABLE.name, "metrics.html")


def write_scores(folder: Path, rows: list[dict[str, Any]], scored: int, unscored: dict[str, str]) -> tuple[str, Path]:
    """Write metrics.csv and metrics.html. Returns a summary for the terminal, and the page."""
    TABLE.write(folder, rows)
    measured = [row for row in rows if not np.isnan(row.get("dice", np.nan))]
    means = []
    left_out = f", {len(unscored)} not scored and not in the means" if unscored else ""
    lines = [f"{scored} case{'s' * (scored != 1)} scored{left_out}"]
    for label in sorted({row["label"] for row in measured}):
        own = [row for row in measured if row["label"] == label]
        mean = {name: np.mean([row[name] for row in own]) for name in Scores._fields}
        empty = sum(np.isinf(row["assd_mm"]) for row in own)
        means.append(mean | {"name": own[0]["name"], "cases": len(own), "empty": empty})
        lines.append(
            f"{own[0]['name']}: Dice {mean['dice']:.3f}, ASSD {mean['assd_mm']:.2f} mm"
            + (f" (on one side only in {empty} of {len(own)})" if empty else "")
        )
    values = {"means": means, "rows": sorted(measured, key=lambda row: row["dice"]), "unscored": unscored}
    return "\n".join(lines), write_page(folder / "metrics.html", "scores.html", **values)
