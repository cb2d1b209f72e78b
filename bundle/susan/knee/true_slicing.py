"""Judge from an image how it was sliced, which resampling hides from its header.

Whatever the interpolation, lines of voxels across N slices are mixtures of only N patterns. So the eigenvalues of their
covariance end after the Nth, while those of a line within the slices go on. The kth eigenvalue of a line of length L
is about its power at the frequency k / 2L, which lets axes of different spacing be compared.

Where the slices were oblique to the new grid, each line meets them at other places. They then show as a ripple in the
curvature along the lines, whose phase drifts from line to line.
"""

import numpy as np
from scipy import fft, ndimage

from susan.io.geometry import Slicing
from susan.io.volume import Volume

THICK_MM = 2.0 - 1e-3  # less what headers lose to rounding
FINE_MM = 1.7  # finer slices are not looked for, since voxels within a slice are seldom coarser
LEAST_GAIN = 1.4  # of the true spacing over the grid's
LINES_APART_MM = 1.5
LEAST_VOXELS = 12  # of a line
LOST = 0.05  # of the power along the sharpest other axis: less is no signal
END_PATTERNS = 1  # the slices beyond the ends of a line add so many
WIDEST_MM = 7.0  # of a ripple
NEAR_LINES = (1, 5, 5)  # share the phase of a ripple
LEAST_RIPPLE = 0.25  # of the mean curvature; anatomy gives about 0.1, and slices that are 10 degrees off over 0.3
MOST_IN_PHASE = 0.7  # of a ripple: one that all lines share is a beat between two grids


def true_slicing(joint: Volume) -> Slicing:
    """Return the slicing that a block of a scan shows, which is its grid's own unless it was resampled.

    The block is in slice order. Of two coarse axes the one from head to foot is given, since it harms cartilage most.
    """
    grid = joint.grid
    lines = {axis: _lines(joint, axis) for axis in range(3) if grid.shape[axis] >= LEAST_VOXELS}
    spectra = {axis: _spectrum(lines[axis], grid.spacing[axis]) for axis in lines}
    spacings = {0: float(grid.spacing[0])}
    for axis, (frequencies, power) in spectra.items():
        others = [np.interp(frequencies, *spectra[other], right=0) for other in spectra if other != axis]
        is_lost = power < LOST * np.max([0 * power, *others], 0)
        patterns = int(is_lost.argmax()) - END_PATTERNS
        spacing = grid.spacing[axis] * grid.shape[axis] / patterns if patterns > 0 else 0
        if grid.spacing.max() < FINE_MM:
            spacing = _ripple_mm(lines[axis], grid.spacing[axis]) or spacing
        if spacing >= max(FINE_MM, LEAST_GAIN * grid.spacing[axis]):
            spacings[axis] = round(float(spacing), 1)
    found = [Slicing(tuple(grid.directions[:, axis].tolist()), spacing) for axis, spacing in spacings.items()]
    return max(found, key=lambda slicing: (runs_along_cartilage(slicing), slicing.spacing_mm))


def runs_along_cartilage(slicing: Slicing) -> bool:
    """Say whether slices are axial and too thick to show the cartilage between femur and tibia."""
    return slicing.plane == "axial" and slicing.spacing_mm >= THICK_MM


def _lines(joint: Volume, axis: int) -> np.ndarray:
    """Return evenly spread lines of voxels along an axis, with that axis first."""
    steps = np.maximum(LINES_APART_MM // joint.grid.spacing, 1).astype(int)
    steps[axis] = 1
    return np.moveaxis(joint.array[:: steps[0], :: steps[1], :: steps[2]], axis, 0).astype(np.float32)


def _spectrum(lines: np.ndarray, voxel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies in cycles a millimetre, and the eigenvalues of some lines as power densities."""
    power = np.linalg.eigvalsh(np.cov(lines.reshape(len(lines), -1)))[::-1] * voxel_mm
    return np.arange(len(lines)) / (2 * len(lines) * voxel_mm), power


def _ripple_mm(lines: np.ndarray, voxel_mm: float) -> float:
    """Return the period of the ripple that oblique slices left along some lines, or 0 where there is none."""
    curvature = np.abs(np.diff(lines, 2, axis=0))
    usual = ndimage.uniform_filter1d(curvature, int(WIDEST_MM / voxel_mm) | 1, axis=0)
    relative = curvature / (usual + usual.mean() / 10 + np.finfo(np.float32).tiny)
    length = fft.next_fast_len(2 * len(relative))
    frequencies = fft.rfftfreq(length, voxel_mm)
    is_tried = (frequencies > 1 / WIDEST_MM) & (frequencies < 1 / THICK_MM)
    waves = fft.rfft(relative - relative.mean(0), length, axis=0)[is_tried] * (2 / len(relative))
    depths = np.abs(ndimage.uniform_filter(waves, NEAR_LINES)).mean((1, 2))
    depths[np.abs(waves.mean((1, 2))) > MOST_IN_PHASE * depths] = 0
    return float(1 / frequencies[is_tried][depths.argmax()]) if depths.max(initial=0) > LEAST_RIPPLE else 0.0
