"""Count the simulated cartilage defects that a mask or an image keeps."""

import numpy as np
from scipy import ndimage

from susan.knee.simulation.scans import labels_of
from susan.knee.simulation.tissues import Tissue

LEAST_VOXELS = 20  # a smaller one fell between the slices
AROUND_VOXELS = 5


def defects(codes: np.ndarray) -> list[np.ndarray]:
    numbered, count = ndimage.label(codes == Tissue.DEFECT, np.ones((3, 3, 3)))
    return [one for number in range(1, count + 1) if (one := numbered == number).sum() >= LEAST_VOXELS]


def stay_open(codes: np.ndarray, mask: np.ndarray) -> list[bool]:
    """Where the mask has cartilage in less than half of the defect."""
    return [bool(np.isin(mask[defect], (2, 4)).mean() < 0.5) for defect in defects(codes)]


def stay_visible(codes: np.ndarray, image: np.ndarray, true: np.ndarray) -> list[bool]:
    """Where `image` has at least half of the `true` image's contrast between the defect and the cartilage around it."""
    cartilage = np.isin(labels_of(codes), (2, 4))
    found = []
    for defect in defects(codes):
        around = cartilage & ndimage.maximum_filter(defect, 2 * AROUND_VOXELS + 1)
        ours, theirs = (one[defect].mean() / one[around].mean() - 1 for one in (image, true))
        found.append(bool(ours / theirs >= 0.5))
    return found
