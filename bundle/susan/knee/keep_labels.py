"""Leave out the labels that a network knows and a user did not ask for."""

from typing import Any

import torch
from monai.transforms import Transform

from susan.knee.shape.template import CARTILAGE_DEFECT


class KeepLabelsd(Transform):
    """Keeps the probabilities of labels 1 to `count` in "pred". Where a later label would win, the background does.

    A defect in cartilage is background. "pred" is changed in place.
    """

    def __init__(self, count: int) -> None:
        self.count = count

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        kept, dropped = data["pred"][: self.count + 1], data["pred"][self.count + 1 : CARTILAGE_DEFECT]
        kept[0] += data["pred"][CARTILAGE_DEFECT:].sum(0)
        for channel in dropped:
            kept[0] = torch.maximum(kept[0], channel)
        return data | {"pred": kept}
