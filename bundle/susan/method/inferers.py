"""Apply a 2D network to a volume in slice order."""

from contextlib import nullcontext
from typing import Any

import torch
from monai.data import MetaTensor
from monai.inferers import Inferer

from susan.errors import ScanError, UsageError
from susan.networks.folding import fold_normalisation
from susan.training.slices import neighbour_step, neighbours

# So many pixels go through a network at once, which bounds memory.
CPU_PIXELS = 2**17
CUDA_PIXELS = 2**22
SLAB_PIXELS = 2**19


class SliceSegmenter(Inferer):
    """Turns (batch, 1, slice, row, column) into class probabilities of the same shape.

    Args:
        slices: The number of neighbouring slices that the network takes.
        context_mm: About how far apart the neighbouring `slices` are taken. With None, they are adjacent.
        mirror: Average with the result for the mirror image. Where the two disagree, probabilities are undecided.
    """

    def __init__(self, slices: int = 1, context_mm: float | None = None, mirror: bool = False) -> None:
        self.slices = slices
        self.context_mm = context_mm
        self.mirror = mirror

    def predict(self, images: torch.Tensor, network: Any) -> torch.Tensor:
        """Return the class probabilities of a group of slices."""
        return network(images).contiguous().softmax(1)

    @torch.no_grad()
    def __call__(self, inputs: MetaTensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:  # type: ignore[override]
        """Return the result for every slice. It is on the CPU, and lies in memory slice by slice.

        Raises:
            ScanError: Not even one slice fits into the GPU's memory.
        """
        network = fold_normalisation(network)
        results = [self._predict_volume(image, network) for image in inputs]
        return (torch.stack(results) if len(results) > 1 else results[0][None]).transpose(1, 2)

    def _predict_volume(self, image: MetaTensor, network: Any) -> torch.Tensor:
        volume = image.as_subclass(torch.Tensor)[0]
        step = neighbour_step(image, self.context_mm)
        is_sagittal = bool(image.affine.reshape(4, 4)[:3, 0].abs().argmax() == 0)
        size = max(1, (CUDA_PIXELS if volume.is_cuda else CPU_PIXELS) // volume[0].numel())
        results = torch.empty(0)
        first = 0
        while first < len(volume):
            group = range(first, min(first + size, len(volume)))
            try:
                stacks = torch.stack([neighbours(volume, index, self.slices, step) for index in group])
                result = self._predict_both_ways(stacks, network, is_sagittal)
            except torch.OutOfMemoryError:
                if size == 1:
                    raise ScanError("one slice of it does not fit into the GPU's memory; use --device cpu") from None
                size //= 2
                continue
            results = results if first else torch.empty(len(volume), *result.shape[1:])
            results[first : group.stop] = result
            first = group.stop
        return results

    def _predict_both_ways(self, stacks: torch.Tensor, network: Any, is_sagittal: bool) -> torch.Tensor:
        def predict_once(images: torch.Tensor) -> torch.Tensor:
            images = images.contiguous(memory_format=torch.channels_last)
            with torch.autocast("cuda", torch.float16) if images.is_cuda else nullcontext():
                result = self.predict(images, network)
            # Half precision can overflow.
            return result.float() if not images.is_cuda or result.isfinite().all() else self.predict(images, network)

        if not self.mirror:
            return predict_once(stacks)
        other = predict_once(stacks.flip(1)) if is_sagittal else predict_once(stacks.flip(3)).flip(3)
        return predict_once(stacks).add_(other).div_(2)


class SliceTranslator(SliceSegmenter):
    """Gives the translation of each slice in place of its class probabilities."""

    def predict(self, images: torch.Tensor, network: Any) -> torch.Tensor:
        """Return the translation of the middle slice of each image.

        Raises:
            UsageError: The network has no translation branch.
        """
        if not network.translation:
            raise UsageError("this model was trained without translation")
        return network.dual(images)[0][:, [self.slices // 2]]


class SlabSynthesiser(Inferer):
    """Applies a synthesis network to (batch, 1, slice, row, column), a few slices at a time."""

    @torch.no_grad()
    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:  # type: ignore[override]
        return torch.stack(
            [self._predict_volume(image.as_subclass(torch.Tensor)[0], network)[None] for image in inputs]
        )

    def _predict_volume(self, volume: torch.Tensor, network: Any) -> torch.Tensor:
        step = max(1, network.outputs - 1)
        middles = torch.arange(0, len(volume), step) + network.outputs // 2
        results = []
        for group in middles.split(max(1, SLAB_PIXELS // volume[0].numel())):
            stacks = torch.stack([neighbours(volume, index, network.slices) for index in group])
            results.append(network.draw_slices(stacks.contiguous(memory_format=torch.channels_last)))
        slabs = torch.cat(results)
        if network.outputs > 1:
            # Neighbours share a slice. Each is tilted to meet the other there, or the seams would show as stripes.
            seams = (slabs[1:, :1] - slabs[:-1, -1:]) / 2
            ramp = torch.linspace(0, 1, network.outputs, device=slabs.device).view(-1, 1, 1)
            slabs[:-1].addcmul_(seams, ramp)
            slabs[1:].addcmul_(seams, ramp - 1)
        return slabs[:, :step].flatten(0, 1)[: len(volume)]
