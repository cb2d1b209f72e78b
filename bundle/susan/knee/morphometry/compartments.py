"""The central slices of the knee's medial and lateral compartments, in which the paper measures cartilage VOE."""

import numpy as np
from nibabel.affines import apply_affine

from susan.io.volume import Volume
from susan.knee.shape.template import FEMORAL_CARTILAGE, TIBIAL_CARTILAGE

CENTRAL = np.arange(-1, 2)
PLATES_APART_MM = (20.0, 65.0)  # between the centres of the tibial plates
VALLEY = 0.5  # the cartilage between the plates, at most, as a share of the lower plate's fullest slice


def central_slices(reference: Volume) -> dict[int, np.ndarray]:
    """Return six indices of sagittal cuts for each cartilage, or nothing where the tibial one is not two plates.

    A condyle's centre is that of its cartilage behind the middle of the tibial plates, which leaves out the trochlea.
    """
    cuts = reference.in_slice_order("sagittal")
    grid = reference.grid.sliced("sagittal")
    tibial, femoral = (np.argwhere(cuts == label) for label in (TIBIAL_CARTILAGE, FEMORAL_CARTILAGE))
    if not len(tibial) or np.ptp(tibial[:, 0]) < 2:
        return {}
    areas = np.bincount(tibial[:, 0])
    before = np.maximum.accumulate(areas)
    after = np.maximum.accumulate(areas[::-1])[::-1]
    banks = np.minimum(before, after)
    between = (banks - areas).argmax()
    if areas[between] >= VALLEY * banks[between]:
        return {}
    behind = apply_affine(grid.affine, femoral)[:, 1] < apply_affine(grid.affine, tibial.mean(0))[1]
    found = {}
    for label, slices in ((TIBIAL_CARTILAGE, tibial[:, 0]), (FEMORAL_CARTILAGE, femoral[behind, 0])):
        sides = slices[slices < between], slices[slices > between]
        if all(len(side) for side in sides):
            centres = np.array([side.mean() for side in sides])
            if PLATES_APART_MM[0] <= np.ptp(centres) * grid.spacing[0] <= PLATES_APART_MM[1]:
                found[label] = np.unique(np.rint(centres).astype(int).clip(1, len(cuts) - 2)[:, None] + CENTRAL)
    return found
