"""Agreement of a mask with its reference (equations 12 to 15 of the paper, and HD95)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree


class Scores(NamedTuple):
    dice: float
    voe: float
    assd_mm: float
    hd95_mm: float


def accuracy(predicted: np.ndarray, reference: np.ndarray) -> float:
    """Return the share of pixels with the right label."""
    return float(np.mean(predicted == reference))


def dice(predicted: np.ndarray, reference: np.ndarray) -> float:
    """Return the Dice coefficient of two boolean arrays, or NaN where both are empty."""
    total = np.count_nonzero(predicted) + np.count_nonzero(reference)
    return float(2 * np.count_nonzero(predicted & reference) / total) if total else math.nan


def voe(predicted: np.ndarray, reference: np.ndarray) -> float:
    """Return the volumetric overlap error of two boolean arrays, from 0 to 1."""
    overlap = dice(predicted, reference)
    return 1 - overlap / (2 - overlap)


def score(predicted: np.ndarray, reference: np.ndarray, spacing: Sequence[float] | np.ndarray) -> Scores:
    """Compare two boolean volumes. Distances are infinite where one is empty, and all is NaN where both are."""
    overlaps = dice(predicted, reference), voe(predicted, reference)
    if not (predicted.any() and reference.any()):
        distance = math.nan if math.isnan(overlaps[0]) else math.inf
        return Scores(*overlaps, distance, distance)
    (box,) = ndimage.find_objects((predicted | reference).view(np.uint8))
    borders = (mask & ~ndimage.binary_erosion(mask) for mask in (predicted[box], reference[box]))
    ours, theirs = (np.argwhere(border) * spacing for border in borders)
    there = KDTree(theirs).query(ours)[0]
    back = KDTree(ours).query(theirs)[0]
    hd95 = max(np.percentile(there, 95), np.percentile(back, 95))
    return Scores(*overlaps, float(np.concatenate([there, back]).mean()), float(hd95))


def describe_emptiness(scores: dict[str, float]) -> str:
    """Say whether a label's scores come from an empty mask or reference. If not, the text is empty."""
    if math.isnan(scores["dice"]):
        return "in neither mask nor reference"
    return "in only one of mask and reference" if math.isinf(scores["assd_mm"]) else ""
