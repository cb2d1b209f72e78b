"""Add reasons to doubt a mask to "doubts"."""

from collections.abc import Sequence
from typing import Any

from monai.transforms import Transform

from susan.analysis.verdict import Expected, anatomy_doubts, certainty_doubts
from susan.transforms.load_scan import current_grid


class DoubtCertaintyd(Transform):
    """For "pred" as class probabilities."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return data | {"doubts": data.get("doubts", []) + certainty_doubts(data["pred"].cpu().numpy(), self.names)}


class DoubtAnatomyd(Transform):
    """For "pred" as a mask on the scan's grid."""

    def __init__(self, names: Sequence[str], expected: Sequence[Expected]) -> None:
        self.names, self.expected = names, expected

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        mask = data["pred"]
        doubts = anatomy_doubts(mask.as_tensor()[0].numpy(), current_grid(mask).spacing, self.names, self.expected)
        return data | {"doubts": data.get("doubts", []) + doubts}
