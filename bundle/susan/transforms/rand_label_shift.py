"""Tissues that are brighter or darker than in the source contrast."""

from torch import Tensor

from susan.transforms.rand_contrast import Draws, RandContrastd


class RandLabelShiftd(RandContrastd):
    """Adds a constant of its own, with standard deviation `spread`, to each label."""

    def __init__(self, prob: float, spread: float) -> None:
        super().__init__(prob)
        self.spread = spread

    def change(self, images: Tensor, labels: Tensor, draws: Draws) -> Tensor:
        return images + self.spread * (labels * draws.normal(labels.shape[1], 1, 1)).sum(1, keepdim=True)
