"""Tissues that are brighter or darker than in the source contrast."""

from torch import Tensor

from susan.transforms.rand_contrast import ImageDraws, RandContrastd


class RandLabelShiftd(RandContrastd):
    """Adds a random constant to "image" within each label of the one-hot "label".

    Args:
        prob: The chance that an image of the batch is changed.
        spread: The standard deviation of the constants.
    """

    def __init__(self, prob: float, spread: float) -> None:
        super().__init__(prob)
        self.spread = spread

    def change(self, images: Tensor, labels: Tensor, draws: ImageDraws) -> Tensor:
        return images + self.spread * (labels * draws.normal(labels.shape[1], 1, 1)).sum(1, keepdim=True)
