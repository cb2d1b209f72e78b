"""The page of changes, with a map of each knee's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from susan.knee.morphometry.measures import Row
from susan.knee.morphometry.surface import KneeSurface
from susan.reports.page import write_page
from susan.reports.picture_store import picture_source

PAGE = "change.html"


@dataclass(eq=False)
class ChangeCard:
    """One pair of visits: its rows of change.csv, what holds for all of them, and the address of its map."""

    rows: list[Row]
    notes: Sequence[str]
    picture: str


def draw_change(folder: Path, case: str, surface: KneeSurface) -> str:
    return ""


def write_change_page(folder: Path, cards: Sequence[ChangeCard]) -> Path:
    """Write the page, with the pairs that need attention first, and return its path."""
    cards = sorted(cards, key=lambda card: card.rows[0]["verdict"] not in ("failed", "check"))
    pictures = [picture_source(folder, card.picture, len(cards)) for card in cards]
    return write_page(folder / PAGE, "change.html", cards=zip(cards, pictures, strict=True))
