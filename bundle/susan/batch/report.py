"""The report of a batch of masks or translations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from susan.batch.runner import STATUSES, CaseRow
from susan.cases.ratings import RatingEntry, case_cell, read_ratings
from susan.reports import overview
from susan.reports.page import write_page
from susan.reports.picture_store import picture_source


@dataclass(frozen=True)
class Card:
    """What the page shows of one case."""

    row: CaseRow
    picture: str
    thickness_map: str
    rated: RatingEntry | None
    cell: str  # the case's name as ratings.csv holds it
    has_other_weights: bool


def write_batch_report(
    folder: Path,
    rows: Sequence[CaseRow],
    labels: Sequence[str],
    weights: str,
    settings: Mapping[str, Any],
    thickness_maps: Mapping[str, str] | None = None,
) -> Path:
    """Write report.html, with the cases that need attention first, and return its path.

    Args:
        folder: The batch's folder. The page starts from the ratings in it.
        rows: All its cases.
        labels: The names of labels 1 to N. A batch without labels is one of translations.
        weights: The SHA-256 of the model.
        settings: What shaped the results.
        thickness_maps: For each case that has maps, the address of their picture.
    """
    ratings = read_ratings(folder)
    ratings.warn_of_unknown(row.case for row in rows)
    cards = [
        Card(
            row=row,
            picture=picture_source(folder, row.picture, len(rows)),
            thickness_map=(thickness_maps or {}).get(row.case, ""),
            rated=ratings.latest(row.case, row.digest),
            cell=case_cell(row.case),
            has_other_weights=not weights.startswith(row.weights),
        )
        for row in sorted(rows, key=lambda row: STATUSES.index(row.status))
    ]
    return write_page(
        folder / "report.html",
        "batch.html" if labels else "translations.html",
        cards=cards,
        counts=Counter(card.row.status for card in cards),
        labels=labels,
        weights=weights,
        settings=dict(settings),
        picture_size=overview.SIZE,
        has_measures=(folder / "measures.html").exists(),
    )
