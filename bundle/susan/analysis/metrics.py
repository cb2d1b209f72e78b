"""Agreement of a mask with its reference (equations 13 to 15 of the paper, and HD95)."""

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


def dice(predicted: np.ndarray, reference: np.ndarray) -> float:
    """NaN where both are empty."""
    total = np.count_nonzero(predicted) + np.count_nonzero(reference)
    return float(2 * np.count_nonzero(predicted & reference) / total) if total else math.nan


def score(predicted: np.ndarray, reference: np.ndarray, spacing: Sequence[float] | np.ndarray) -> Scores:
    """Compare two boolean volumes. Distances are infinite where one is empty, and all is NaN where both are."""
    overlap = dice(predicted, reference)
    voe = 1 - overlap / (2 - overlap)
    if not (predicted.any() and reference.any()):
        distance = math.nan if math.isnan(overlap) else math.inf
        return Scores(overlap, voe, distance, distance)
    ours, theirs = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) * spacing for mask in (predicted, reference))
    there, back = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
    hd95 = max(np.percentile(there, 95), np.percentile(back, 95))
    return Scores(overlap, voe, float(np.concatenate([there, back]).mean()), float(hd95))
