"""Leave out the labels that a network knows and a user did not ask for."""

from typing import Any

import torch
from monai.transforms import Transform

from susan.knee.shape.template import CARTILAGE_DEFECT, MENISCUS


class KeepLabelsd(Transform):
    """Keeps the probabilities of labels 1 to `count` in "pred". Where a later label would win, the background does.

    A defect in cartilage is background. "pred" and its "details" are changed in place.

    Args:
        count: The last label that is written.
    """

    def __init__(self, count: int) -> None:
        self.count = min(count, MENISCUS)  # the two menisci are one class

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        for detail in data.get("details", ()):
            detail.probabilities = self._keep(detail.probabilities)
        return data | {"pred": self._keep(data["pred"])}

    def _keep(self, probabilities: torch.Tensor) -> torch.Tensor:
        kept = probabilities[: self.count + 1]
        kept[0] += probabilities[CARTILAGE_DEFECT:].sum(0)
        for channel in probabilities[self.count + 1 : CARTILAGE_DEFECT]:
            kept[0] = torch.maximum(kept[0], channel)
        return kept
