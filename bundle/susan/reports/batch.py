"""The report of a batch of masks or translations."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from susan.io.batch import STATUSES, Row
from susan.io.pictures import picture_source
from susan.reports.page import write_page


def write_batch_report(
    folder: Path, rows: list[Row], labels: Sequence[str], weights: str, settings: dict[str, Any]
) -> Path:
    """With no `labels`, the rows are translations. Those that need attention come first."""
    rows = sorted(rows, key=lambda row: STATUSES.index(row.status))
    counts = Counter(row.status for row in rows)
    values = {"rows": rows, "counts": counts, "labels": labels, "weights": weights, "settings": settings}
    return write_page(folder / "report.html", "batch.html", source=partial(picture_source, folder), **values)
