"""Apply a 2D network to a volume in slice order."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.inferers import Inferer

from susan.errors import UsageError
from susan.method.focus import segment_with_focus
from susan.method.slice_reader import SliceReader
from susan.networks.folding import fold_normalisation
from susan.reports.pictures import spread_evenly
from susan.training.slices import neighbour_step, neighbours

SLAB_PIXELS = 2**19  # so many go through a synthesis network at once, which bounds memory


class SliceSegmenter(Inferer):
    """Turns (batch, 1, slice, row, column) into class probabilities of the same shape.

    Args:
        slices: The number of neighbouring slices that the network takes.
        context_mm: About how far apart the neighbouring `slices` are taken. With None, they are adjacent.
        mirror: Average with the result for the mirror image. Where the two disagree, probabilities are undecided.
        focus: Read only around what there is to find, and the mirror image only where the network is unsure. This is
            for structures as large as a knee's bones, and takes the place of `mirror`.
    """

    def __init__(
        self, slices: int = 1, context_mm: float | None = None, mirror: bool = False, focus: bool = False
    ) -> None:
        self.slices = slices
        self.context_mm = context_mm
        self.mirror = mirror
        self.focus = focus

    def choose_slices(self, count: int) -> Sequence[int]:
        """Return which of a volume's slices are read. The others' result is zero."""
        return range(count)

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
        across = image.affine.reshape(4, 4)[:3, 0]
        step = neighbour_step(image, self.context_mm)
        is_sagittal = bool(across.abs().argmax() == 0)
        reader = SliceReader(volume, partial(self._predict_quickly, network=network), self.slices, step, is_sagittal)
        if self.focus:
            return segment_with_focus(reader, float(across.norm()))
        results = torch.empty(0)
        chosen = self.choose_slices(len(volume))
        for index, result in reader.read(chosen):
            results = results if len(results) else torch.zeros(len(volume), *result.shape)
            results[index] = result
        if self.mirror:
            for index, result in reader.read(chosen, is_mirrored=True):
                results[index].lerp_(result, 0.5)
        return results

    def _predict_quickly(self, images: torch.Tensor, network: Any) -> torch.Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        with torch.autocast("cuda", torch.float16) if images.is_cuda else nullcontext():
            result = self.predict(images, network)
        # Half precision can overflow.
        return result.float() if not images.is_cuda or result.isfinite().all() else self.predict(images, network)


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


class PictureTranslator(SliceTranslator):
    """Translates only the slices that a report's picture shows."""

    def choose_slices(self, count: int) -> Sequence[int]:
        return spread_evenly(np.arange(count)).tolist()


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
