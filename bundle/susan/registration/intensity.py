"""Intensities that can be compared between scans."""

import numpy as np
from scipy import ndimage

from susan.io.volume import Volume

TISSUE = 0.25  # of the tissue's mean; what is darker counts as air
SHADING_MM = 15.0
SCALE = 2.0  # gives standardised tissue about unit deviation


def tissue_range(array: np.ndarray) -> tuple[float, float]:
    """Return the signal of air, and how far the mean of the tissue is above it.

    Neither depends on how much air is in view.
    """
    values = array.ravel("K")[:: array.size // 500_000 | 1]
    air = min(0.0, float(np.percentile(values, 0.5)))  # only a rescaled image is negative
    values = values - air
    level = float(values.mean(dtype=float)) or float(array.max()) - air
    for _ in range(5):
        level = float(values[values > TISSUE * level].mean(dtype=float)) if values.max() > 0 else level
    return air, level


def standardise_tissue(array: np.ndarray) -> np.ndarray:
    """Scale intensities so that the mean of the tissue becomes 0, and air -SCALE."""
    air, level = tissue_range(array)
    return (array - (air + level)) * (SCALE / level)


def remove_shading(volume: Volume) -> Volume:
    """Return the scan without the coil's shading, so that tissue is about 1 everywhere and air about 0."""
    air, level = tissue_range(volume.array)
    array = ((volume.array - air) / level).astype(np.float32)
    tissue = (array > TISSUE).astype(np.float32)
    width = np.rint(2.45 * SHADING_MM / volume.grid.spacing) // 2 * 2 + 1

    def local_mean(values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(ndimage.uniform_filter(values, width.astype(int)), width.astype(int))

    return Volume(array * (local_mean(tissue) + 0.02) / (local_mean(array.clip(max=3) * tissue) + 0.02), volume.grid)
