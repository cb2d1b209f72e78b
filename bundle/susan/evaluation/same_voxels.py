"""Lay a reference that has a mask's voxels, but no pose, on that mask."""

import itertools

import numpy as np
from nibabel import orientations

from susan.errors import ScanError
from susan.io.volume import Volume

AXIS_ORDERS = [
    np.column_stack([axes, signs])
    for axes in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]
CLEAR = 0.02  # of Dice, by which the best way must beat the next
LEAST_DICE = 0.3
COMPARED_VOXELS = 200_000


def lay_by_voxels(reference: Volume, mask: Volume) -> tuple[Volume, str]:
    """Return the reference on the mask's grid, in the axis order in which the two agree best, and say which that is.

    Raises:
        ScanError: Where no order gives the mask's size, or none is clearly the right one.
    """
    step = max(1, round((mask.array.size / COMPARED_VOXELS) ** (1 / 3)))
    sampled = (slice(None, None, step),) * 3
    ours = mask.array[sampled]
    laid = [(orientations.apply_orientation(reference.array, order), order) for order in AXIS_ORDERS]
    laid = [(array, order) for array, order in laid if array.shape == mask.array.shape]
    if not laid:
        raise ScanError(f"the reference does not have the mask's voxels: {reference.grid}, against {mask.grid}")
    scores = np.array([_mean_dice(ours, array[sampled]) for array, _ in laid])
    best, second = np.argsort(-scores, kind="stable")[:2]
    array, order = laid[best]
    is_tied = scores[best] - scores[second] < CLEAR and not np.array_equal(array, laid[second][0])
    if scores[best] < LEAST_DICE or is_tied:
        raise ScanError(
            f"no order of the reference's axes is clearly the mask's: the best two have a Dice of {scores[best]:.2f} "
            f"and {scores[second]:.2f}"
        )
    axes = (f"{int(axis) + 1}{' reversed' * bool(sign < 0)}" for axis, sign in order)
    return mask.with_array(array), f"the reference's three axes were laid on the mask's axes {', '.join(axes)}"


def _mean_dice(first: np.ndarray, second: np.ndarray) -> float:
    sizes = np.bincount(first.ravel(), minlength=256)[1:] + np.bincount(second.ravel(), minlength=256)[1:]
    shared = np.bincount(first[first == second], minlength=256)[1:]
    return float(np.mean(2 * shared[sizes > 0] / sizes[sizes > 0])) if sizes.any() else 0.0
