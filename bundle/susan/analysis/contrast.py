"""Describe a scan's contrast by its own tissues, so that two visits' protocols can be compared."""

import numpy as np

from susan.io.geometry import box_around
from susan.io.volume import Volume

STEP_MM = 1.0  # between the voxels that are looked at


def describe_contrast(scan: Volume, mask: Volume) -> list[float]:
    """Return the logarithm of the signal of label 1, and of the brightest tissue nearby, over that of label 2.

    In a knee those are marrow, and fluid or fat, over cartilage. A mask that lacks either label gives nothing.
    """
    every = tuple(slice(None, None, max(1, round(STEP_MM / size))) for size in mask.grid.spacing)
    labels = mask.array[every]
    signal = scan.array[every]
    box = box_around(labels == 2)
    if not ((labels[box] == 1).any() and (labels[box] == 2).any()):
        return []
    air = np.percentile(signal[::2, ::2, ::2], 1)
    first, second = (np.median(signal[box][labels[box] == label]) - air for label in (1, 2))
    brightest = np.percentile(signal[box], 99) - air
    floor = 0.1 * max(brightest, 1e-30)  # so that the noise of a dark tissue makes no difference
    return np.log((np.maximum([first, brightest], 0) + floor) / (max(second, 0) + floor)).round(3).tolist()
