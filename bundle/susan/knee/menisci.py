"""Tell the medial meniscus from the lateral, and both from a lesion.

SUSAN writes 7 for the medial and 8 for the lateral meniscus. Public label maps have 7 for both, and 8 to 10 for lesions
inside the bones.
"""

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from susan.io.geometry import box_around
from susan.io.labels import DEFAULT_LABELS, KNEE_NAMES, WITH_PATELLA
from susan.io.volume import Volume
from susan.knee.shape.fit import Fit
from susan.knee.shape.template import FEMUR, MENISCUS, PATELLA, TIBIA

LATERAL_MENISCUS = 8
LAST_LESION = 10
MIDDLE_X = 0.0  # of the template's tibia, between the roots of the two menisci
REACH_Z = 16.0  # no meniscus lies further above or below the template's plateau
LEAST_IN_FEMUR = 0.25  # of a lesion's neighbours; a meniscus has cartilage between itself and the bone


def split_menisci(mask: Volume, fit: Fit | None) -> np.ndarray:
    """Return the mask with its label 7 divided into 7 and 8. With no fit to tell the sides, both are left out."""
    array = mask.array.copy("K")
    voxels = np.argwhere(array == MENISCUS)
    array[*voxels.T] = 0
    if fit and len(voxels):
        x, _, z = fit.to_template(1, apply_affine(mask.grid.affine, voxels)).T
        array[*voxels.T] = np.where(x > MIDDLE_X, LATERAL_MENISCUS, MENISCUS) * (np.abs(z) < REACH_Z)
    return array


def has_lateral_meniscus(labels: np.ndarray) -> bool:
    """Say whether a knee's label 8 is a meniscus, and not a lesion in the femur."""
    box = box_around(labels == LATERAL_MENISCUS, 1)
    region = labels[box] == LATERAL_MENISCUS
    neighbours = labels[box][ndimage.binary_dilation(region) & ~region]
    return bool(len(neighbours) and np.mean(neighbours == FEMUR) < LEAST_IN_FEMUR)


def knee_names(labels: np.ndarray) -> tuple[str, ...]:
    """Name the labels of a mask that comes with no names. 7 and 8 get theirs only where they are the menisci."""
    if labels.max() <= DEFAULT_LABELS:
        return KNEE_NAMES[:DEFAULT_LABELS]
    are_menisci = labels.max() == LATERAL_MENISCUS and (labels == MENISCUS).any() and has_lateral_meniscus(labels)
    return KNEE_NAMES if are_menisci else KNEE_NAMES[:WITH_PATELLA]


def with_joined_menisci(labels: np.ndarray) -> np.ndarray:
    """Return labels 0 to 7 of a map in either numbering: both menisci are 7, and a lesion counts as its bone."""
    table = np.arange(256, dtype=np.uint8)
    table[LATERAL_MENISCUS : LAST_LESION + 1] = MENISCUS if has_lateral_meniscus(labels) else FEMUR, TIBIA, PATELLA
    return table[labels]
