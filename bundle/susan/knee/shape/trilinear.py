"""Linear interpolation in a volume, in half the time of scipy's general routine."""

import numpy as np

CHUNK = 2**14  # points, whose intermediate values stay in the cache


def trilinear(array: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Interpolate `array` at the (3, ...) voxel positions `where`. Beyond the edges, the nearest voxel counts."""
    array = np.ascontiguousarray(array)
    points = where.reshape(3, -1)
    flat = array.ravel()
    last = np.array(array.shape)[:, None] - 1
    strides = np.array([array[0].size, array.shape[2], 1]) * (last[:, 0] > 0)
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T @ strides)[:, None]
    values = np.empty(points.shape[1], array.dtype)
    for first in range(0, len(values), CHUNK):
        part = points[:, first : first + CHUNK].clip(0, last)
        low = np.minimum(part.astype(np.intp), np.maximum(last - 1, 0))
        found = flat.take(low[0] * strides[0] + low[1] * strides[1] + low[2] + corners, mode="clip")
        for share in (part - low).astype(array.dtype):
            below, above = np.split(found, 2)
            found = below + share * (above - below)
        values[first : first + CHUNK] = found[0]
    return values.reshape(where.shape[1:])
