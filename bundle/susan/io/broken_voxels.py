"""Mend the voxels of a scan that are not finite, or are far outside its range."""

import numpy as np

from susan.errors import ScanError
from susan.io.percentiles import end_percentiles

HOT = 3.0  # ranges of the other voxels; further out than this, a voxel is a fault and not tissue


def mend_voxels(array: np.ndarray) -> list[str]:
    """Give those voxels their neighbours' value, in place, and return notes that count them.

    Raises:
        ScanError: No voxel is finite, or all are the same.
    """
    notes = []
    broken = ~np.isfinite(array)
    if broken.all():
        raise ScanError("no voxel is a finite number")
    if count := np.count_nonzero(broken):
        notes.append(f"{count} non-finite voxels (NaN or infinite) were filled in")
    low, high = end_percentiles(array[~broken] if count else array, 0.1)
    least = low - HOT * (high - low)
    most = high + HOT * (high - low)
    if high > low and (count or array.min() < least or array.max() > most):
        broken |= (array > most) | (array < least)
        if hot := np.count_nonzero(broken) - count:
            notes.append(f"{hot} voxels far outside the intensity range were filled in")
    if broken.any():
        _fill(array, broken, low)
    if array.min() == array.max():
        raise ScanError(f"a constant volume: every voxel is {array.min():g}")
    return notes


def _fill(array: np.ndarray, broken: np.ndarray, background: float) -> None:
    """Give each broken voxel the mean of its sound neighbours, or the background value where it has none."""
    where = np.nonzero(broken)
    array[where] = 0
    total = np.zeros(len(where[0]))
    count = np.zeros(len(where[0]))
    for axis in range(3):
        for step in (-1, 1):
            moved = np.clip(where[axis] + step, 0, array.shape[axis] - 1)
            neighbour = (*where[:axis], moved, *where[axis + 1 :])
            total += array[neighbour]
            count += ~broken[neighbour]
    array[where] = np.where(count > 0, total / np.maximum(count, 1), background)
