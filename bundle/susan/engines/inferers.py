"""Apply a 2D network to a volume in slice order."""

from typing import Any

import torch
from monai.inferers import Inferer

from susan.engines.slices import neighbours
from susan.errors import UsageError

BATCH_PIXELS = 2**19  # what goes through the network at once; it bounds memory


class SliceSegmenter(Inferer):
    """Turns (batch, 1, slice, row, column) into class probabilities of the same shape."""

    def __init__(self, slices: int = 1) -> None:
        self.slices = slices

    def predict(self, images: torch.Tensor, network: Any) -> torch.Tensor:
        return network(images).softmax(1)

    @torch.no_grad()
    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        results = []
        for volume in inputs.as_subclass(torch.Tensor)[:, 0]:
            groups = torch.arange(len(volume)).split(max(1, BATCH_PIXELS // volume[0].numel()))
            stacks = (torch.stack([neighbours(volume, index, self.slices) for index in group]) for group in groups)
            results.append(torch.cat([self.predict(stack, network) for stack in stacks]).transpose(0, 1))
        return torch.stack(results)


class SliceTranslator(SliceSegmenter):
    """Gives the translation instead."""

    def predict(self, images: torch.Tensor, network: Any) -> torch.Tensor:
        if not network.translation:
            raise UsageError("this model was trained without translation")
        return network.dual(images)[0][:, [self.slices // 2]]
