"""The discriminator (figure 2b of the paper)."""

from collections.abc import Sequence
from itertools import pairwise

from monai.networks.layers import get_norm_layer
from torch import nn

from susan.networks.initialisation import he_initialise


class PatchGAN(nn.Sequential):
    """Gives one real-or-synthetic logit for each patch of an image.

    Args:
        slices: The number of neighbouring slices in an image.
        widths: Channels of each layer. 64, 128, 256 and 512 make the 70 x 70 PatchGAN of pix2pix.
        norm: MONAI's name of the normalisation, such as "batch" or "instance", or None for none.
        halvings: So many of the first layers have stride 2.
        he: Whether the weights start from He initialisation, as in the paper, or from torch's own.
    """

    def __init__(
        self, slices: int, widths: Sequence[int], norm: str | None, halvings: int = 3, he: bool = False
    ) -> None:
        super().__init__()
        for depth, (inputs, outputs) in enumerate(pairwise([slices, *widths])):
            self.append(nn.Conv2d(inputs, outputs, 4, 2 if depth < halvings else 1, 1, bias=not (depth and norm)))
            if depth and norm:
                self.append(get_norm_layer((norm, {"affine": True}), spatial_dims=2, channels=outputs))
            self.append(nn.LeakyReLU(0.2, inplace=True))
        self.append(nn.Conv2d(widths[-1], 1, 4, 1, 1))
        if he:
            he_initialise(self)
