"""The discriminator (figure 2b of the paper)."""

from collections.abc import Sequence
from itertools import pairwise

from monai.networks.layers import get_norm_layer
from torch import nn

from susan.networks.initialisation import he_initialise


class PatchGAN(nn.Sequential):
    """Gives one real-or-synthetic logit for each patch of an image.

    The first `halvings` layers have stride 2. Widths 64, 128, 256, 512 make the 70 x 70 PatchGAN of pix2pix.
    """

    def __init__(self, slices: int, widths: Sequence[int], norm: str, halvings: int = 3, he: bool = False) -> None:
        super().__init__()
        for depth, (inputs, outputs) in enumerate(pairwise([slices, *widths])):
            self.append(nn.Conv2d(inputs, outputs, 4, 2 if depth < halvings else 1, 1, bias=depth == 0))
            if depth:
                self.append(get_norm_layer((norm, {"affine": True}), spatial_dims=2, channels=outputs))
            self.append(nn.LeakyReLU(0.2, inplace=True))
        self.append(nn.Conv2d(widths[-1], 1, 4, 1, 1))
        if he:
            he_initialise(self)
