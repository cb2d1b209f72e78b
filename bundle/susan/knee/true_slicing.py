"""Judge from an image how it was sliced, which resampling hides from its header.

Whatever the interpolation, lines of voxels across N slices are mixtures of only N patterns. So the eigenvalues of their
covariance end after the Nth, while those of a line within the slices go on. The kth eigenvalue of a line of length L
is about its power at the frequency k / 2L, which lets axes of different spacing be compared.
"""

import numpy as np

from susan.io.geometry import Slicing
from susan.io.volume import Volume

THICK_MM = 2.0 - 1e-3  # less what headers lose to rounding
FINE_MM = 1.7  # finer slices are not looked for, since voxels within a slice are seldom coarser
LEAST_GAIN = 1.4  # of the true spacing over the grid's
LOST = 0.05  # of the power along the sharpest other axis: less is no signal
LINES_APART_MM = 1.5
LEAST_VOXELS = 12  # of a line
END_PATTERNS = 1  # the slices beyond the ends of a line add so many


def true_slicing(joint: Volume) -> Slicing:
    """Return the slicing that a block of a scan shows, which is its grid's own unless it was resampled.

    The block is in slice order. Of two coarse axes the one from head to foot is given, since it harms cartilage most.
    """
    grid = joint.grid
    spectra = {axis: _spectrum(joint, axis) for axis in range(3) if grid.shape[axis] >= LEAST_VOXELS}
    spacings = {0: float(grid.spacing[0])}
    for axis, (frequencies, power) in spectra.items():
        others = [np.interp(frequencies, *spectra[other], right=0) for other in spectra if other != axis]
        is_lost = power < LOST * np.max([0 * power, *others], 0)
        patterns = int(is_lost.argmax()) - END_PATTERNS
        spacing = grid.spacing[axis] * grid.shape[axis] / patterns if patterns > 0 else 0
        if spacing >= max(FINE_MM, LEAST_GAIN * grid.spacing[axis]):
            spacings[axis] = round(float(spacing), 1)
    found = [Slicing(tuple(grid.directions[:, axis].tolist()), spacing) for axis, spacing in spacings.items()]
    return max(found, key=lambda slicing: (runs_along_cartilage(slicing), slicing.spacing_mm))


def runs_along_cartilage(slicing: Slicing) -> bool:
    """Say whether slices are axial and too thick to show the cartilage between femur and tibia."""
    return slicing.plane == "axial" and slicing.spacing_mm >= THICK_MM


def _spectrum(joint: Volume, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies in cycles a millimetre, and the eigenvalues of the lines along an axis as power densities."""
    spacing = joint.grid.spacing
    steps = np.maximum(LINES_APART_MM // spacing, 1).astype(int)
    steps[axis] = 1
    lines = np.moveaxis(joint.array[:: steps[0], :: steps[1], :: steps[2]], axis, 0)
    lines = lines.reshape(len(lines), -1).astype(float)
    power = np.linalg.eigvalsh(np.cov(lines))[::-1] * spacing[axis]
    return np.arange(len(lines)) / (2 * len(lines) * spacing[axis]), power
