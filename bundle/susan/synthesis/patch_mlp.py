"""The synthesis network of the ISMRM 2019 abstract: a patch of one contrast in, its middle in the other out."""

from collections.abc import Sequence
from itertools import pairwise, product

import torch
from torch import nn
from torch.nn import functional

from susan.networks.initialisation import he_initialise


class PatchMLP(nn.Module):
    """A fully connected network from (batch, `slices`, `size`, `size`) to (batch, 1, `block`, `block`).

    Args:
        slices: The odd number of slices in a patch.
        size: The side of a patch, in pixels.
        block: The side of the square in its middle that is drawn.
        widths: The sizes of the hidden layers.
        tile: So many blocks a side are worked out at once in `draw_slices`. It bounds memory.

    Raises:
        ValueError: The block would not lie in the middle of the patch.
    """

    outputs = 1

    def __init__(
        self, slices: int = 11, size: int = 15, block: int = 3, widths: Sequence[int] = (800, 200, 50), tile: int = 80
    ) -> None:
        super().__init__()
        if slices % 2 == 0 or (size - block) % 2:
            raise ValueError(f"the block must lie in the middle of the patch; got {slices=}, {size=}, {block=}")
        self.slices = slices
        self.size = size
        self.block = block
        self.tile = tile
        self.margin = (size - block) // 2
        self.first = nn.Linear(slices * size**2, widths[0])
        layers = [nn.Linear(*pair) for pair in pairwise([*widths, block**2])]
        self.rest = nn.Sequential(*(part for layer in layers for part in (nn.ReLU(), layer)))
        he_initialise(self)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        return self.rest(self.first(patches.flatten(1))).view(-1, 1, self.block, self.block)

    def draw_slices(self, stacks: torch.Tensor) -> torch.Tensor:
        """Draw every block of whole slices. The first layer is then a convolution with a stride of `block`."""
        count, _, height, width = stacks.shape
        margin = self.margin
        step = self.tile * self.block
        padding = (margin, margin + -width % self.block, margin, margin + -height % self.block)
        padded = functional.pad(stacks, padding, mode="replicate")
        result = stacks.new_empty(count, 1, height, width)
        kernel = self.first.weight.view(-1, self.slices, self.size, self.size)
        kernel = kernel.contiguous(memory_format=torch.channels_last)
        for index, top, left in product(range(count), range(0, height, step), range(0, width, step)):
            tile = padded[index : index + 1, :, top : top + step + 2 * margin, left : left + step + 2 * margin]
            hidden = functional.conv2d(tile, kernel, self.first.bias, self.block)
            blocks = functional.pixel_shuffle(self.rest(hidden.movedim(1, -1)).movedim(-1, 1), self.block)
            result[index, 0, top : top + step, left : left + step] = blocks[0, 0, : height - top, : width - left]
        return result
