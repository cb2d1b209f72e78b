"""Reasons to doubt a result, and the verdict that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Cause(StrEnum):
    """What a doubt is about. Batch records store these codes, so none is ever removed."""

    MODEL = "model"  # its training collapsed, or has not finished
    MODALITY = "modality"  # the image is not an anatomical MR scan
    UNLIKE_TRAINING = "unlike-training"
    UNSURE = "unsure"
    ANATOMY = "anatomy"  # the mask is not shaped as it should be
    SECOND_KNEE = "second-knee"
    FIELD_OF_VIEW = "field-of-view"
    NO_SIGNAL = "no-signal"
    CARTILAGE_SIGNAL = "cartilage-signal"
    PLANE = "plane"  # thick slices run along the cartilage
    ORIENTATION = "orientation"  # the header's axes contradict the anatomy
    GEOMETRY = "geometry"  # the header's spacing is wrong, or slices are missing or out of order
    SIDE = "side"
    ALIGNMENT = "alignment"  # the series of an exam disagree
    FILES = "files"  # an output was edited, or could not be written


@dataclass(frozen=True)
class Doubt:
    """One reason for `check`.

    Args:
        text: A sentence for the user, with no capital and no full stop.
        region: The structure that it is about, where it is about one.
        place: A point of that region in world space, where a viewer starts.
    """

    cause: Cause
    text: str
    region: str = ""
    place: tuple[float, ...] = ()

    def __str__(self) -> str:
        return self.text

    @classmethod
    def from_record(cls, stored: dict[str, Any]) -> "Doubt":
        """Return the doubt that `dataclasses.asdict` made `stored` from."""
        return cls(Cause(stored["cause"]), stored["text"], stored["region"], tuple(stored["place"]))


@dataclass(frozen=True)
class Verdict:
    """The one place where a result becomes `check`: any doubt makes it so. `remarks` only inform."""

    doubts: Sequence[Doubt] = ()
    remarks: Sequence[str] = ()

    @property
    def status(self) -> str:
        return "check" if self.doubts else "ok"

    @property
    def notes(self) -> str:
        return "; ".join([*(doubt.text for doubt in self.doubts), *filter(None, self.remarks)])
