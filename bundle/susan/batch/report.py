"""The report of a batch of masks or translations."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from susan.batch.runner import STATUSES, Row
from susan.reports.page import write_page
from susan.reports.picture_store import picture_source


def write_batch_report(
    folder: Path, rows: list[Row], labels: Sequence[str], weights: str, settings: dict[str, Any]
) -> Path:
    """With no `labels`, the rows are translations. Those that need attention come first."""
    rows = sorted(rows, key=lambda row: STATUSES.index(row.status))
    counts = Counter(row.status for row in rows)
    values = {"rows": rows, "counts": counts, "labels": labels, "weights": weights, "settings": settings}
    return write_page(folder / "report.html", "batch.html", source=partial(picture_source, folder), **values)
