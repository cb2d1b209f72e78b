"""Notice slices that are swapped, missing or doubled, from the likeness of slices one and two apart."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from susan.doubts import Cause, Doubt
from susan.io.volume import Volume

PIXEL_MM = 2.5  # slices are compared at about this resolution, which leaves little noise
WINDOW = (1, 11, 11)  # pixels, within which brightness and contrast are levelled
LEAST_CONTRAST = 0.3  # of a slice's mean, so that levelling does not raise the noise in air
BLANK = 0.15  # of the usual slice's contrast
SAME = 0.002  # levelled slices that differ by less are one slice
# These lie above the largest figures of sound scans; docs/results.md has their rates.
MAX_SWAP = 1.1
MAX_GAP = 1.2
RIPPLE_GAP = 1.1  # thin slices that were made from thick ones exceed this again and again
TWO_APART_WEIGHT = 0.25
THIN_MM = 2.0
MANY = 3  # faults of one kind, which resampling to the nearest slice can leave


@dataclass(frozen=True)
class OrderSigns:
    """A figure for each step from a slice to the next. It is NaN near the ends, and near a blank slice.

    Attributes:
        step: How unlike the two slices are.
        swap: How unlike the two are to their outer neighbours, over what that would be with the two exchanged.
        gap: How unlike the two are, over the same for slices one and two apart on either side.
    """

    step: np.ndarray
    swap: np.ndarray
    gap: np.ndarray


def order_doubts(joint: Volume, through_joint: np.ndarray) -> list[Doubt]:
    """Return a doubt for the clearest fault in the order of slices, if there is one.

    Args:
        joint: A block of a scan, in slice order.
        through_joint: Whether each of its slices cuts the joint. Those beside it change too quickly to be judged.
    """
    signs = order_signs(joint)
    is_judged = through_joint[:-1] & through_joint[1:]
    # Where the odd and the even slices differ throughout, every pair would gain from an exchange.
    is_alone = np.fmin(np.roll(signs.swap, 1), np.roll(signs.swap, -1)) < 1
    swapped = np.flatnonzero(is_judged & (signs.swap > MAX_SWAP) & is_alone)
    doubled = np.flatnonzero(is_judged & (signs.step < SAME))
    gaps = np.flatnonzero(is_judged & (signs.gap > MAX_GAP))
    if joint.grid.spacing[0] < THIN_MM and len(doubled) >= MANY:
        return []
    if joint.grid.spacing[0] < THIN_MM and np.count_nonzero(is_judged & (signs.gap > RIPPLE_GAP)) >= MANY:
        gaps = gaps[:0]
    faults = {
        "a slice is stored twice": doubled,
        "two neighbouring slices are swapped": swapped,
        "the anatomy jumps between two slices, as where some are missing": gaps,
    }
    for fault, steps in faults.items():
        if len(steps):
            voxel = [steps[0], *np.divide(joint.grid.shape[1:], 2)]
            place = tuple(apply_affine(joint.grid.affine, voxel).round(1).tolist())
            return [Doubt(Cause.GEOMETRY, f"{fault}: convert the scan again from all its slices", place=place)]
    return []


def order_signs(joint: Volume) -> OrderSigns:
    """Compare the slices of a block of a scan, which is in slice order."""
    unlike = np.pad(_unlikeness(_levelled(joint)), 2, constant_values=np.nan)
    first = np.arange(len(joint.array) - 1) + 2
    second = first + 1
    step = unlike[first, second]
    one_apart = (unlike[first - 1, first] + unlike[second, second + 1]) / 2
    two_apart = (unlike[first - 2, first] + unlike[second, second + 2]) / 2
    exchanged = (unlike[first - 1, second] + unlike[first, second + 1]) / 2
    expected = one_apart ** (1 - TWO_APART_WEIGHT) * two_apart**TWO_APART_WEIGHT
    with np.errstate(divide="ignore", invalid="ignore"):
        return OrderSigns(step, one_apart / exchanged, step / expected)


def _levelled(joint: Volume) -> np.ndarray:
    """Return coarse slices with the same brightness and contrast everywhere. A blank slice is NaN."""
    rows, columns = np.maximum(np.rint(PIXEL_MM / joint.grid.spacing[1:]), 1).astype(int)
    small = ndimage.uniform_filter(joint.array, (1, rows, columns), np.float32)[:, ::rows, ::columns]
    detail = small - ndimage.uniform_filter(small, WINDOW)
    contrast = np.abs(detail).mean((1, 2), keepdims=True)
    contrast[contrast <= BLANK * np.median(contrast)] = np.nan
    return detail / (ndimage.uniform_filter(np.abs(detail), WINDOW) + LEAST_CONTRAST * contrast)


def _unlikeness(slices: np.ndarray) -> np.ndarray:
    """Return the mean difference of each slice from the next and from the one after it, as a matrix."""
    unlike = np.full((len(slices), len(slices)), np.nan)
    for apart in (1, 2):
        first = np.arange(max(len(slices) - apart, 0))
        unlike[first, first + apart] = np.abs(slices[apart:] - slices[:-apart]).mean((1, 2))
    return unlike
