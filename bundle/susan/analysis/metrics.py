"""Agreement of a mask with its reference (equations 12 to 15 of the paper, and HD95)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from susan.io.geometry import box_around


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
    either = predicted | reference
    if not either.any():
        return Scores(math.nan, math.nan, math.nan, math.nan)
    box = box_around(either, 0)
    predicted = np.ascontiguousarray(predicted[box])
    reference = np.ascontiguousarray(reference[box])
    overlaps = dice(predicted, reference), voe(predicted, reference)
    if not (predicted.any() and reference.any()):
        return Scores(*overlaps, math.inf, math.inf)
    ours = _border(predicted)
    theirs = _border(reference)
    there = _distances(ours, theirs, spacing)
    back = _distances(theirs, ours, spacing)
    hd95 = max(np.percentile(there, 95), np.percentile(back, 95))
    return Scores(*overlaps, float(np.concatenate([there, back]).mean()), float(hd95))


def _border(mask: np.ndarray) -> np.ndarray:
    """Return the voxels of `mask` that have a face to the outside. SciPy's erosion takes ten times as long."""
    padded = np.pad(mask, 1)
    inner = padded.copy()
    for axis in range(mask.ndim):
        inner &= np.roll(padded, 1, axis) & np.roll(padded, -1, axis)
    return padded & ~inner


def _distances(start: np.ndarray, end: np.ndarray, spacing: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return how far each voxel of `start` is from the nearest of `end`, in no order. Shared ones need no search."""
    apart, ends = (np.column_stack(np.unravel_index(np.flatnonzero(one), one.shape)) for one in (start & ~end, end))
    found = KDTree(ends * spacing, balanced_tree=False, compact_nodes=False).query(apart * spacing)[0]
    return np.concatenate([found, np.zeros(np.count_nonzero(start & end))])


def describe_emptiness(scores: dict[str, float]) -> str:
    """Say whether a label's scores come from an empty mask or reference. If not, the text is empty."""
    if math.isnan(scores["dice"]):
        return "in neither mask nor reference"
    return "in only one of mask and reference" if math.isinf(scores["assd_mm"]) else ""
