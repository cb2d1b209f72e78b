"""Put chosen slices of a volume through a 2D network, within the device's memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from susan.errors import ScanError
from susan.training.slices import neighbours

# So many pixels go through a network at once, which bounds memory.
CPU_PIXELS = 2**17
CUDA_PIXELS = 2**22
Box = tuple[slice, slice]
WHOLE: Box = (slice(None), slice(None))


@dataclass(eq=False)
class SliceReader:
    """Applies `predict` to slices of one volume, each with its neighbours.

    Args:
        volume: (slice, row, column), on the network's device.
        predict: Takes a batch of stacks of `slices` neighbours, which lie `step` apart.
        is_sagittal: Whether left and right lie across the slices, and not along their rows.
    """

    volume: Tensor
    predict: Callable[[Tensor], Tensor]
    slices: int
    step: int
    is_sagittal: bool

    def read(self, indices: Sequence[int], box: Box = WHOLE, is_mirrored: bool = False) -> Iterator[tuple[int, Tensor]]:
        """Yield each of `indices` with the result for a box of its slice, as (channel, row, column) on the CPU.

        Args:
            is_mirrored: The network sees the mirror image. The result lies as the volume does.

        Raises:
            ScanError: Not even one slice fits into the GPU's memory.
        """
        part = self.volume[:, *box]
        size = max(1, (CUDA_PIXELS if part.is_cuda else CPU_PIXELS) // part[0].numel())
        first = 0
        while first < len(indices):
            group = indices[first : first + size]
            try:
                stacks = torch.stack([neighbours(part, index, self.slices, self.step) for index in group])
                result = self._predict_view(stacks, is_mirrored)
            except torch.OutOfMemoryError:
                if size == 1:
                    raise ScanError("one slice of it does not fit into the GPU's memory; use --device cpu") from None
                size //= 2
                continue
            yield from zip(group, result.cpu(), strict=True)
            first += len(group)

    def _predict_view(self, stacks: Tensor, is_mirrored: bool) -> Tensor:
        if not is_mirrored:
            return self.predict(stacks)
        return self.predict(stacks.flip(1)) if self.is_sagittal else self.predict(stacks.flip(3)).flip(3)
