"""A real scan as the cartilage network reads it: finely resampled, scaled by its own tissues, and with guides."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from susan.io.geometry import box_around
from susan.knee.cartilage.inputs import CARTILAGES, CONTEXT_MM, FOLD, SLICES, Levels, blur
from susan.knee.shape.template import BONES, CARTILAGE_DEFECT, FEMORAL_CARTILAGE, MENISCUS, TIBIAL_CARTILAGE
from susan.training.slices import neighbour_step, neighbours
from susan.transforms.details import resizing_matrix
from susan.transforms.load_scan import current_grid

BED_CHANCES = (0.15, 0.7)  # over these probabilities of cartilage or a defect, a pixel comes to count as the bed
ON_BED = 0.3  # the shape model's vote alone is enough for a pixel to be read finely
REACH_MM = 2.5  # the deviation of the blur that spreads the bed into the band that is read finely
REACH_GAIN = 60.0
MARGIN = 6  # coarse pixels of context around the band
LEAST_CARTILAGE = 200  # coarse voxels; fewer give no reliable signal
Box = tuple[slice, slice]


class FineView:
    """Takes the "scan", its prepared "image", the first stage's "pred" and any "fit" from a data dictionary.

    Boxes count the pixels of "image". Fine pixels are `FOLD` times smaller, over the same field of view.
    """

    def __init__(self, data: dict[str, Any]) -> None:
        image = data["image"].as_tensor()[0].cpu()
        self.mean, self.deviation = data["intensity"]
        self.air = float(image.min())
        self.highest = float(image.max())
        self.native = data["scan"].in_slice_order()
        self.is_sagittal = current_grid(data["image"]).plane == "sagittal"
        self.is_left = "fit" in data and np.linalg.det(data["fit"].pose) < 0
        self.step = neighbour_step(data["image"], CONTEXT_MM)
        self.coarse = torch.as_tensor(data["pred"]).as_subclass(Tensor)
        chance = self.coarse[CARTILAGE_DEFECT].clone()
        for label in CARTILAGES:
            chance += self.coarse[label]
        self.bed = chance.sub_(BED_CHANCES[0]).div_(BED_CHANCES[1] - BED_CHANCES[0]).clamp_(0, 1)
        joint = (self.bed > ON_BED) | (self.coarse[MENISCUS] > 0.5)
        self.band = blur(joint.float(), REACH_MM).mul_(REACH_GAIN).sub_(0.2).clamp_(0, 1)
        self.levels = self._measure_levels(image - self.air)

    def box(self, index: int) -> Box | None:
        """Return the part of a slice that holds its band, where it has one."""
        band = self.band[index] > 0
        if not band.any():
            return None
        _, *sides = box_around(band[None].numpy(), MARGIN)
        rows, columns = (slice(side.start, min(side.stop, size)) for side, size in zip(sides, band.shape, strict=True))
        return rows, columns

    def signal(self, index: int, box: Box) -> Tensor:
        """Return the signal above that of air in a slice and its neighbours, as (slice, fine row, fine column)."""
        around = neighbours(torch.arange(len(self.native)), index, SLICES, self.step).numpy()
        matrices = []
        used = []
        for side, native, coarse in zip(fine_box(box), self.native.shape[1:], self.bed.shape[1:], strict=True):
            matrix = resizing_matrix(native, FOLD * coarse, "bicubic")[side]
            first, last = matrix.any(0).nonzero()[[0, -1], 0].tolist()
            matrices.append(matrix[:, first : last + 1])
            used.append(slice(first, last + 1))
        slices = torch.from_numpy(self.native[:, *used][around].astype(np.float32))
        slices = slices.sub_(self.mean).div_(self.deviation).clamp_(self.air, self.highest).sub_(self.air)
        return matrices[0] @ slices @ matrices[1].T

    def rough_mask(self, index: int, box: Box) -> Tensor:
        """Return the structures that `make_guides` takes, as (structure, slice, row, column)."""
        volumes = [*(self.coarse[label] for label in BONES), self.bed, self.coarse[MENISCUS]]
        return torch.stack([neighbours(volume[:, *box], index, SLICES, self.step) for volume in volumes])

    def _measure_levels(self, signal: Tensor) -> Levels | None:
        cartilage = signal[(self.coarse[FEMORAL_CARTILAGE] > 0.5) | (self.coarse[TIBIAL_CARTILAGE] > 0.5)]
        near = self.band > 0
        marrow = signal[near & ((self.coarse[BONES[0]] > 0.5) | (self.coarse[BONES[1]] > 0.5))]
        if min(len(cartilage), len(marrow)) < LEAST_CARTILAGE:
            return None
        brightest = float(np.percentile(signal[near], 99))
        levels = (max(float(cartilage.median()), 0.02 * brightest, 1e-6), np.percentile(marrow, 60), brightest)
        return Levels(*(torch.full((1, 1, 1, 1), float(level)) for level in levels))


def fine_box(box: Box) -> Box:
    """Return the same box in fine pixels."""
    rows, columns = (slice(FOLD * side.start, FOLD * side.stop) for side in box)
    return rows, columns
