"""The network of the second stage."""

import re
from collections.abc import Mapping, Sequence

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

    def __init__(self, widths: Sequence[int] = (32, 64, 96, 128)) -> None:
        super().__init__()
        inputs = SLICES * FOLD**2 + GUIDES
        self.body = RNet(CLASSES * FOLD**2, widths, inputs, translation=None, per_image_levels=0, detail_levels=2)

    @staticmethod
    def widths_of(weights: Mapping[str, Tensor]) -> list[int]:
        """Return the widths of the network that has those weights."""
        firsts = [name for name in weights if re.fullmatch(r"body\.(stem|down\.\d+\.0)\.0\.weight", name)]
        return [len(weights[name]) for name in firsts]

    def forward(self, image: Tensor, guides: Tensor) -> Tensor:
        """Return the class logits of an image on the `log_scale`, at its own resolution."""
        together = torch.cat([functional.pixel_unshuffle(image, FOLD), guides], 1)
        return functional.pixel_shuffle(self.body(together.contiguous(memory_format=torch.channels_last)), FOLD)
