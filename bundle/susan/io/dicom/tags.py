"""Read single tags. Anonymisers leave words, zeros and dashes in them, and those count as empty."""

import math
import re
from collections.abc import Sequence
from typing import Any

from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

PLACEHOLDER = re.compile(
    r"(anon(ym[a-z]*)?|hidden|removed|redacted|deleted|masked|blinded|unknown|unspecified|none|null|nil|empty|blank"
    r"|dummy|de-?identified|not|no|n/?a|available|patient|subject|first|last|name|id|[0x\W_])*+",
    re.I,
)
FUNCTIONAL_GROUPS = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "FrameContentSequence"),
    *("MREchoSequence", "MRImageFrameTypeSequence", "ParametricMapFrameTypeSequence", "MRDiffusionSequence"),
    *("PixelValueTransformationSequence", "FrameAnatomySequence", "SegmentIdentificationSequence"),
)


class Tags:
    """The tags that apply to one frame: its own, else those that all frames share, else the file's."""

    def __init__(self, *places: Dataset) -> None:
        self._places = places

    @classmethod
    def of_frames(cls, data: Dataset) -> list["Tags"]:
        def unpacked(group: Dataset) -> list[Dataset]:
            return [*(group[name][0] for name in FUNCTIONAL_GROUPS if group.get(name)), group] if group else []

        shared = unpacked((data.get("SharedFunctionalGroupsSequence") or [Dataset()])[0])
        return [
            cls(*unpacked(own), *shared, data) for own in data.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
        ]

    def get(self, keyword: str) -> Any:
        values = (place.get(keyword) for place in self._places)
        return next((value for value in values if value is not None and value != ""), None)

    def values(self, keyword: str) -> Sequence[Any]:
        value = self.get(keyword)
        if value is None:
            return []
        return value if isinstance(value, MultiValue | list) else [value]

    def words(self, keyword: str) -> tuple[str, ...]:
        return tuple(map(str, self.values(keyword)))

    def text(self, keyword: str) -> str:
        text = "\\".join(self.words(keyword)).strip()
        return "" if PLACEHOLDER.fullmatch(text) else text

    def numbers(self, keyword: str) -> tuple[float, ...]:
        try:
            numbers = tuple(map(float, self.values(keyword)))
        except (TypeError, ValueError):
            return ()
        return numbers if all(map(math.isfinite, numbers)) else ()

    def number(self, keyword: str) -> float:
        """Return 0 where there is none."""
        return (*self.numbers(keyword), 0.0)[0]
