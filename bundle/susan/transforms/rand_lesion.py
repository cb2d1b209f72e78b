"""Lesions that the source contrast does not show."""

import torch
from torch import Tensor

from susan.transforms.rand_contrast import ImageDraws, RandContrastd


class RandLesiond(RandContrastd):
    """Paints ragged, mostly bright patches inside one label, as scar or oedema would.

    Args:
        prob: The chance that an image of the batch in "image" is changed.
    """

    def change(self, images: Tensor, labels: Tensor, draws: ImageDraws) -> Tensor:
        chosen = 1 + draws.normal(labels.shape[1] - 1).argmax(1)
        region = labels[torch.arange(len(labels)), chosen][:, None]
        patches = (4 * (draws.field(6) + 0.3 * draws.field(24) - draws.uniform(0, 1))).sigmoid()
        signal = draws.uniform(-1, 3) + 0.3 * draws.field(40)
        opacity = draws.uniform(0.4, 1)
        return images.lerp(signal, region * patches * opacity)
