"""What the cartilage network sees. Training and inference both make it here."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from susan.knee.shape.template import BONES

CARTILAGES = [bone + 1 for bone in BONES]
PIXEL_MM = 0.3
FOLD = 2  # the guides have pixels this much larger
SLICES = 3
CONTEXT_MM = 3.0  # neighbouring slices are taken about this far apart
GUIDES = 11
DARKEST = 0.2  # of the cartilage's signal: it is added before the logarithm, which would otherwise blow up noise
BONE_BLUR_MM = 1.2
BED_BLUR_MM = 2.0
BED_GAIN = 3.5  # a blurred sheet of cartilage saturates, so that the bed hides its thickness


class Levels(NamedTuple):
    """Signals of one scan, or of each of a batch, above that of air."""

    cartilage: Tensor
    marrow: Tensor
    brightest: Tensor  # near the joint: fluid or fat


def log_scale(signal: Tensor, levels: Levels) -> Tensor:
    """Return the signal on a logarithmic scale, on which this scan's usual cartilage is zero."""
    return ((signal.clamp(min=0) / levels.cartilage + DARKEST) / (1 + DARKEST)).log().clamp(max=3)


def make_guides(rough: Tensor, levels: Levels) -> Tensor:
    """Say roughly where the bones, cartilage and menisci are, and how bright marrow and fluid are.

    Args:
        rough: The first stage's femur, tibia, patella, cartilage of any bone, and menisci, as
            (stack, structure, slice, row, column).

    Returns:
        (stack, `GUIDES`, row, column).
    """
    before, middle, after = rough[:, :3].unbind(2)
    cartilage, menisci = rough[:, 3:].unbind(1)
    menisci = blur(torch.stack([menisci[:, 1], menisci[:, ::2].mean(1)], 1), BONE_BLUR_MM)
    outlines = blur(torch.cat([middle, before.sum(1, True), after.sum(1, True)], 1), BONE_BLUR_MM)
    beds = (BED_GAIN * blur(cartilage, BED_BLUR_MM)).clamp(max=1)
    constants = torch.cat([log_scale(levels.marrow, levels), log_scale(levels.brightest, levels)], 1)
    around = (beds[:, :1] + beds[:, 2:]) / 2
    return torch.cat([outlines, beds[:, 1:2], around, menisci, constants.expand(-1, -1, *beds.shape[2:])], 1)


def blur(maps: Tensor, deviation_mm: float) -> Tensor:
    """Blur the last two axes of maps at the guides' resolution."""
    rows, columns = (_gaussian(size, deviation_mm / (FOLD * PIXEL_MM), maps.device) for size in maps.shape[-2:])
    return rows @ maps @ columns.T


@cache
def _gaussian(size: int, deviation: float, device: torch.device) -> Tensor:
    places = torch.arange(size, device=device)
    offsets = (places[:, None] - places) / deviation
    weights = (-offsets.square().clamp(max=25) / 2).exp() * (offsets.abs() < 4)
    return weights / weights.sum(1, keepdim=True)
