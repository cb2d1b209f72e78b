"""Rigid registration of two scans of one body part, in any two contrasts."""

from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from susan.io.volume import Volume
from susan.registration.elastix import elastix, read_numbers
from susan.registration.intensity import TISSUE, remove_shading
from susan.registration.resample import coarsen, resample, respace

WORKING_MM = (2.0, 0.9)  # of the pass on intensities, and of the pass on detail
DETAIL_MM = 2.0
CHECK_MM = 1.3  # the voxel of the check
CHECK_SHIFT = 2  # in those voxels
CHECK_BLOCK = 12  # in those voxels
LEAST_BLOCKS = 8
LEAST_AGREEMENT = 0.25  # a real pair of one knee has 0.49, and pairs of two people 0.1 or less
LEAST_SHARED = 0.25
COARSE_PASS = {"NumberOfResolutions": 3, "NumberOfSpatialSamples": 2500}
DETAIL_PASS = {"NumberOfResolutions": 1, "NumberOfSpatialSamples": 20000}
PARAMETERS = {"MaximumNumberOfIterations": 200, "ComputeZYX": "true"}


class Alignment(NamedTuple):
    """An alignment holds the rigid transform between two scans, and the figures that it is judged by."""

    to_moving: np.ndarray  # from world points of the fixed scan
    agreement: float  # the share of blocks that match better as they are than when shifted
    shared: float  # of the tissue in the scan that has less
    is_small: bool = False

    @property
    def fault(self) -> str:
        """Say why the alignment cannot be used. The text is empty where it can."""
        if self.shared < LEAST_SHARED:
            return f"did not align: the scans share only {self.shared:.0%} of their tissue"
        if self.is_small:
            return "the scans share too thin a slab to check their alignment; it takes about 25 mm each way"
        if self.agreement < LEAST_AGREEMENT:
            return (
                f"only {self.agreement:.0%} of the anatomy matches once aligned: "
                "it is not the same knee or organ, or it bent or moved too far between the scans"
            )
        return ""


def align(moving: Volume, fixed: Volume) -> Alignment:
    """Align two scans, from their headers or, where that fails as for another day's scan, from their centres."""
    moving, fixed = (remove_shading(coarsen(volume, WORKING_MM[1])) for volume in (moving, fixed))
    coarse = [coarsen(one, WORKING_MM[0]) for one in (moving, fixed)]
    detail = [_keep_detail(moving), _keep_detail(fixed)]
    found = []
    for start in (np.eye(4), from_matvec(np.eye(3), _centre(moving) - _centre(fixed))):
        rough = _run_pass(coarse, start, **COARSE_PASS)
        fine = _run_pass(detail, rough, **DETAIL_PASS)
        found.append(_judge(moving, fixed, fine))
        if not found[-1].fault:
            break
    return max(found, key=lambda one: (not one.fault, one.agreement))


def _centre(volume: Volume) -> np.ndarray:
    return apply_affine(volume.grid.affine, ndimage.center_of_mass(volume.array > TISSUE))


def _keep_detail(volume: Volume) -> Volume:
    """Keep edges and thin layers alone. Broad intensities pull two contrasts a millimetre apart."""
    detail = volume.array - ndimage.gaussian_filter(volume.array, DETAIL_MM / volume.grid.spacing)
    return Volume(np.tanh(detail / detail[volume.array > TISSUE].std() / 2), volume.grid)


def _run_pass(scans: list[Volume], start: np.ndarray, **settings: int) -> np.ndarray:
    moving, fixed = (Volume(one.array.clip(max=3), one.grid) for one in scans)
    try:
        result = elastix(moving.moved(np.linalg.inv(start)), fixed, "rigid", PARAMETERS | settings)
    except RuntimeError:  # the scans drifted apart
        return start
    values, centre = read_numbers(result, "TransformParameters", "CenterOfRotationPoint")
    turn = Rotation.from_euler("xyz", values[:3]).as_matrix()
    return start @ from_matvec(turn, centre + values[3:] - turn @ centre)


def _judge(moving: Volume, fixed: Volume, to_moving: np.ndarray) -> Alignment:
    """Any two knees look alike as a whole. Only in the same one does the detail lie in the same place throughout."""
    grid = respace(fixed.grid, np.full(3, CHECK_MM))
    ours = resample(fixed, grid, is_linear=True)
    theirs = resample(moving, grid, to_moving, is_linear=True)
    least_mm3 = min((one.array > TISSUE).sum() * one.grid.spacing.prod() for one in (moving, fixed))
    both = np.isfinite(ours + theirs)
    tissue = both & ((ours > TISSUE) | (theirs > TISSUE))
    shared = min(1.0, float(tissue.sum() * CHECK_MM**3 / least_mm3))
    filled = (_block_means(both) > 0.9) & (_block_means(tissue) > 0.6)
    if filled.sum() < LEAST_BLOCKS:
        return Alignment(to_moving, 0.0, shared, is_small=True)
    ours = _edges(ours)
    theirs = _edges(theirs)
    shifted = [np.roll(theirs, step, axis) for axis in (1, 2, 3) for step in (-CHECK_SHIFT, CHECK_SHIFT)]
    # Squared cosines between the slopes, less what chance would give, so that either contrast may be the brighter.
    matches = [(ours * one).sum(0) ** 2 - (ours**2).sum(0) * (one**2).sum(0) / 3 for one in (theirs, *shifted)]
    scores = np.stack([_block_means(match)[filled] for match in matches])
    telling = scores.max(0) >= np.median(scores.max(0))
    return Alignment(to_moving, float((scores.argmax(0) == 0)[telling].mean()), shared)


def _edges(array: np.ndarray) -> np.ndarray:
    slopes = np.nan_to_num(np.stack(np.gradient(array)))
    lengths = (slopes**2).sum(0)
    return slopes / np.sqrt(lengths + lengths[array > TISSUE].mean() + 1e-12)


def _block_means(array: np.ndarray) -> np.ndarray:
    half = CHECK_BLOCK // 2
    return ndimage.uniform_filter(array.astype(np.float32), CHECK_BLOCK)[half::half, half::half, half::half]
