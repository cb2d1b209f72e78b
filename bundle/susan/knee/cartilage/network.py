"""The network of the second stage."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from susan.knee.cartilage.inputs import FOLD, GUIDES, SLICES
from susan.knee.simulation.joint_layers import CLASSES
from susan.networks.rnet import RNet


class CartilageNet(nn.Module):
    """A small R-Net that draws three bones, their cartilage and the menisci in the middle one of three slices.

    Args:
        widths: Channels at the guides' resolution, then after each halving.
    """

    def __init__(self, widths: Sequence[int] = (32, 48, 72)) -> None:
        super().__init__()
        inputs = SLICES * FOLD**2 + GUIDES
        self.body = RNet(CLASSES * FOLD**2, widths, inputs, translation=None, per_image_levels=0, detail_levels=2)

    def forward(self, image: Tensor, guides: Tensor) -> Tensor:
        """Return the class logits of a `scaled` image, at its own resolution."""
        together = torch.cat([functional.pixel_unshuffle(image, FOLD), guides], 1)
        return functional.pixel_shuffle(self.body(together.contiguous(memory_format=torch.channels_last)), FOLD)
