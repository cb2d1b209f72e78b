"""The default synthesis network."""

from collections.abc import Sequence

import torch
from torch import nn

from susan.networks.rnet import RNet


class SlabNet(nn.Module):
    """A small U-Net over `slices` neighbouring slices, which corrects the middle `outputs` of them in one go."""

    margin = 0

    def __init__(self, slices: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        if outputs % 2 == 0 or outputs > slices:
            raise ValueError(f"outputs must be odd, and no more than slices; got {outputs=}, {slices=}")
        self.slices, self.outputs = slices, outputs
        self.body = RNet(outputs, widths, slices, translation=None, per_image_levels=0, fold=2, detail_levels=1)
        nn.init.zeros_(self.body.segmentation_head.weight)

    def forward(self, stacks: torch.Tensor) -> torch.Tensor:
        return stacks.narrow(1, (self.slices - self.outputs) // 2, self.outputs) + self.body(stacks)

    def whole(self, stacks: torch.Tensor) -> torch.Tensor:
        return self(stacks)
