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
# Shares of the pixels above zero. Small vessels make up to 0.006 of a sharp scan spikes, and failed fits 0.03 of a map.
LEAST_SPIKES, LEAST_DROP_OUTS = 0.012, 0.001
MOST_DARK = 0.04
LEAST_RIM = 0.12  # of the way from the lowest value to the usual one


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
    is_smooth = (roughness > 0) & (roughness < SMOOTH)
    if is_smooth.mean() < LEAST_SMOOTH:
        return Content.MAGNITUDE  # it shows no tissue, so it is no picture of any kind
    if high > 0 and np.mean(slices < 0) < 0.25 and (_has_spikes(slices) or _has_drop_outs(slices)):
        return Content.MAP
    largest = np.maximum(*steps)
    is_smooth &= _block_means(largest > ROUGH) == 0  # a block at the edge of a blank margin is smooth only on average
    is_phase = is_smooth.mean() >= LEAST_SMOOTH and (_has_phase_noise(scaled, roughness) or _has_wraps(scaled, largest))
    return Content.PHASE if is_phase else Content.MAGNITUDE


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


def _with_neighbours(slices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inner pixels, and those above, below, left and right of them."""
    around = [slices[:, :-2, 1:-1], slices[:, 2:, 1:-1], slices[:, 1:-1, :-2], slices[:, 1:-1, 2:]]
    return slices[:, 1:-1, 1:-1], np.array(around)


def _has_spikes(slices: np.ndarray) -> bool:
    """A fit to noise runs off, so lone pixels lie far above all tissue, or at the limit where it was cut."""
    filled = slices[slices > 0]
    pixels, around = _with_neighbours(slices)
    is_high = (pixels > 1.5 * np.percentile(filled, 75)) | (pixels == filled.max())
    is_lone = np.sum(around < pixels / 2, 0) >= 3
    return bool(np.count_nonzero(is_high & is_lone) > LEAST_SPIKES * filled.size)


def _has_drop_outs(slices: np.ndarray) -> bool:
    """A fit that fails, or is not tried, leaves a hole amid usual values. A signal fades before it reaches zero."""
    filled = slices[slices > 0]
    lowest, usual = np.percentile(filled, (0.01, 50))
    dark = np.mean(filled < usual / 5)
    pixels, around = _with_neighbours(slices)
    above, below, left, right = around > usual / 2
    holes = np.count_nonzero((pixels <= 0) & ((above & below) | (left & right))) / filled.size
    if dark > MOST_DARK or holes <= max(LEAST_DROP_OUTS, dark / 5):
        return False
    rims = pixels[(pixels > 0) & (around <= 0).any(0)]
    # In a scan that was thresholded, the pixels around the holes are the lowest of all.
    return bool(rims.size and np.percentile(rims, 10) - lowest > LEAST_RIM * (usual - lowest))
