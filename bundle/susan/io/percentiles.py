"""The percentiles at both ends of a large array, without sorting it."""

import numpy as np

SAMPLE = 100_000


def end_percentiles(array: np.ndarray, percent: float) -> tuple[float, float]:
    """Return what np.percentile gives at `percent` and at 100 less that. The values must be finite.

    A sample shows which of them are worth sorting.
    """
    flat = array.ravel("K")
    rank = (len(flat) - 1) * percent / 100
    odd_step = len(flat) // SAMPLE | 1
    bounds = np.percentile(flat[::odd_step], [min(3 * percent, 50), max(100 - 3 * percent, 50)])
    found = []
    for sign, bound, beyond in zip((1, -1), bounds.astype(flat.dtype), (np.less, np.greater), strict=True):
        tail = np.sort(sign * flat[beyond(flat, bound)])
        if len(tail) < rank + 2:
            if len(tail) + np.count_nonzero(flat == bound) < rank + 2:
                return tuple(np.percentile(flat, [percent, 100 - percent]).tolist())
            tail = np.append(tail, np.full(int(rank) + 2 - len(tail), sign * bound))
        low, high = tail[int(rank) : int(rank) + 2].tolist()
        found.append(sign * (low + (rank % 1) * (high - low)))
    return found[0], found[1]
