"""The default synthesis network."""

from collections.abc import Sequence

import torch
from torch import nn

from susan.networks.rnet import RNet
from susan.registration.intensity import SCALE


class SlabNet(nn.Module):
    """A small U-Net over neighbouring slices, which corrects the middle ones in one go by adding to them.

    Args:
        slices: The number of slices that go in.
        outputs: The odd number of slices that come out.
        widths: The channels of the U-Net's levels.
        gated: A linear filter first sharpens or smooths the slices, and the U-Net also gives a factor. With so few
            channels it could not take away their noise and blur by adding alone.

    Raises:
        ValueError: `outputs` is even, or more than `slices`.
    """

    margin = 0

    def __init__(self, slices: int, outputs: int, widths: Sequence[int], gated: bool = False) -> None:
        super().__init__()
        if outputs % 2 == 0 or outputs > slices:
            raise ValueError(f"outputs must be odd, and no more than slices; got {outputs=}, {slices=}")
        self.slices = slices
        self.outputs = outputs
        self.air = -SCALE
        channels = outputs * (1 + gated)
        self.body = RNet(channels, widths, slices, translation=None, per_image_levels=0, fold=2, detail_levels=1)
        nn.init.zeros_(self.body.segmentation_head.weight)
        self.filter = nn.Conv2d(slices, outputs, 3, padding=1, bias=False) if gated else None
        if self.filter:
            nn.init.zeros_(self.filter.weight)

    def forward(self, stacks: torch.Tensor) -> torch.Tensor:
        middle = stacks.narrow(1, (self.slices - self.outputs) // 2, self.outputs)
        found = self.body(stacks)
        if self.filter is None:
            return middle + found
        gain, offset = found.chunk(2, 1)
        filtered = middle + self.filter(stacks)
        return torch.addcmul(filtered + offset, gain, filtered - self.air)  # the factor leaves air as it is

    def draw_slices(self, stacks: torch.Tensor) -> torch.Tensor:
        """Draw whole slices, which this network does as it does patches."""
        return self(stacks)
