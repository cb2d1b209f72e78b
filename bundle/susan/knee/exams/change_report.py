"""The page of changes, with a map of each knee's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from susan.knee.morphometry.measures import MeasureRow
from susan.knee.morphometry.surface import KneeSurface
from susan.knee.morphometry.thickness_maps import panel_of
from susan.reports.flat_maps import Scale, draw_maps
from susan.reports.page import write_page
from susan.reports.picture_store import data_uri, picture_source, store_picture

PAGE = "change.html"
LOSS_TO_GAIN = ((140, 81, 10), (216, 179, 101), (240, 235, 220), (90, 180, 172), (1, 102, 94))
THICKNESS_CHANGE = Scale("Change in thickness, mm", (-1, 1), LOSS_TO_GAIN, "not resolved at one visit", is_centred=True)
RELAXATION_CHANGE = Scale("Change in T2 or T2*, ms", (-10, 10), LOSS_TO_GAIN, "no value at one visit", is_centred=True)


@dataclass(eq=False)
class ChangeCard:
    """One pair of visits: its rows of change.csv, what holds for all of them, and the address of its map."""

    rows: list[MeasureRow]
    notes: Sequence[str]
    picture: str


def draw_change(folder: Path, case: str, surface: KneeSurface) -> str:
    """Store the map of a knee's change below `folder`, and return its address. Without cartilage, that is empty."""
    surfaces = [own for own in surface.cartilages.values() if len(own.nodes)]
    if not surfaces:
        return ""
    sheets = [(THICKNESS_CHANGE, [panel_of(own, own.thickness) for own in surfaces])]
    if any(np.isfinite(own.relaxation_ms).any() for own in surfaces):
        sheets.append((RELAXATION_CHANGE, [panel_of(own, own.relaxation_ms) for own in surfaces]))
    return store_picture(folder, f"{case} change", data_uri(draw_maps(sheets), "png"))


def write_change_page(folder: Path, cards: Sequence[ChangeCard]) -> Path:
    """Write the page, with the pairs that need attention first, and return its path."""
    cards = sorted(cards, key=lambda card: card.rows[0]["verdict"] not in ("failed", "check"))
    pictures = [picture_source(folder, card.picture, len(cards)) for card in cards]
    return write_page(folder / PAGE, "change.html", cards=zip(cards, pictures, strict=True))
