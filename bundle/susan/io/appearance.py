"""Tell phase images and fitted maps from anatomy by their voxels, for files whose headers do not say."""

import numpy as np

from susan.io.content import Content

BLOCK = 8  # pixels a side
LEAST_PIXELS = 32  # a side; smaller slices hold too few blocks to judge
LEAST_VALUES = 32  # different ones; a label map has fewer
# The mean step between neighbours, as a share of the image's range. Noise that fills the range has a third.
ROUGH, SMOOTH = 0.22, 0.06
LEAST_ROUGH, LEAST_SMOOTH = 0.03, 0.05  # shares of the blocks
WRAP = 0.9  # of the range
LEAST_WRAPS = 0.001  # share of the pixels
LEAST_FAILED_FITS = 0.002  # share of the pixels that are not blank


def apparent_content(array: np.ndarray, slice_axis: int) -> Content:
    """Return PHASE or MAP where three slices of a volume look like one, and else MAGNITUDE."""
    chosen = np.array([1, 2, 3]) * array.shape[slice_axis] // 4
    slices = np.moveaxis(array, slice_axis, 0)[chosen]
    slices = np.nan_to_num(slices.astype(np.float32), nan=0, posinf=0, neginf=0)
    low, high = np.percentile(slices[:, ::2, ::2], (0.1, 99.9))
    if min(slices.shape[1:]) < LEAST_PIXELS or high <= low or len(np.unique(slices[:, ::3, ::3])) < LEAST_VALUES:
        return Content.MAGNITUDE
    scaled = (slices.clip(low, high) - low) / (high - low)
    steps = np.abs(np.diff(scaled, axis=1))[:, :, 1:], np.abs(np.diff(scaled, axis=2))[:, 1:]
    roughness = _block_means((steps[0] + steps[1]) / 2)
    if np.mean((roughness > 0) & (roughness < SMOOTH)) < LEAST_SMOOTH:
        return Content.MAGNITUDE  # it shows no tissue, so it is no picture of any kind
    if _has_phase_noise(scaled, roughness) or _has_wraps(scaled, np.maximum(*steps)):
        return Content.PHASE
    return Content.MAP if _failed_fits(slices) > LEAST_FAILED_FITS else Content.MAGNITUDE


def _block_means(slices: np.ndarray) -> np.ndarray:
    count, rows, columns = len(slices), slices.shape[1] // BLOCK, slices.shape[2] // BLOCK
    return slices[:, : rows * BLOCK, : columns * BLOCK].reshape(count, rows, BLOCK, columns, BLOCK).mean((2, 4))


def _has_phase_noise(scaled: np.ndarray, roughness: np.ndarray) -> bool:
    """Air has no phase, so its values fill the whole range evenly. In a magnitude image they stay at the bottom."""
    is_central = np.abs(scaled[:, 1:, 1:] - 0.5) < 0.25
    is_even = np.abs(_block_means(is_central) - 0.5) < 0.2
    return bool(np.mean((roughness > ROUGH) & is_even) > LEAST_ROUGH)


def _has_wraps(scaled: np.ndarray, steps: np.ndarray) -> bool:
    """Phase jumps from the top of its range to the bottom, and so is as often near the one as near the other."""
    bottom = np.mean(scaled < 1 - WRAP)
    top = np.mean(scaled > WRAP)
    wraps = np.mean(steps > WRAP)
    edges = np.mean((steps > 0.6) & (steps < 0.8))
    return bool(wraps > max(LEAST_WRAPS, 2 * edges) and max(bottom, top) < min(3 * bottom, 3 * top, 0.2))


def _failed_fits(slices: np.ndarray) -> float:
    """Return the share of lone pixels that are zero amid tissue, or at the very top amid far lower values."""
    filled = slices[slices > 0]
    if not filled.size or np.mean(slices < 0) > 0.25:
        return 0.0
    inner = slices[:, 1:-1, 1:-1]
    around = slices[:, :-2, 1:-1], slices[:, 2:, 1:-1], slices[:, 1:-1, :-2], slices[:, 1:-1, 2:]
    tissue = np.percentile(filled[::4], 75)
    top = filled.max()
    drop_outs = (inner == 0) & (np.sum([one > tissue / 2 for one in around], 0) >= 3)
    spikes = (inner == top) & (np.sum([one < top / 2 for one in around], 0) >= 3)
    return (np.count_nonzero(drop_outs) + np.count_nonzero(spikes)) / filled.size
