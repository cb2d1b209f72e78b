"""Lesions that the source contrast does not show."""

import torch
from torch import Tensor

from susan.transforms.rand_contrast import Draws, RandContrastd


class RandLesiond(RandContrastd):
    """Paints ragged, mostly bright patches inside one label, as scar or oedema would."""

    def change(self, images: Tensor, labels: Tensor, draws: Draws) -> Tensor:
        chosen = 1 + draws.normal(labels.shape[1] - 1).argmax(1)
        region = labels[torch.arange(len(labels)), chosen][:, None]
        patches = (4 * (draws.field(6) + 0.3 * draws.field(24) - draws.uniform(0, 1))).sigmoid()
        return images.lerp(draws.uniform(-1, 3) + 0.3 * draws.field(40), region * patches * draws.uniform(0.4, 1))
