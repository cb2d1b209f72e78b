"""Take a volume onto another grid."""

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from susan.io.geometry import Grid
from susan.io.volume import Volume


def respace(grid: Grid, spacing: np.ndarray) -> Grid:
    """Return a grid of that `spacing` with the same axes and centre, and about the same field of view."""
    step = spacing / grid.spacing
    old = np.array(grid.shape)
    shape = np.maximum(np.rint(old / step + 1e-3), 1).astype(int)
    return Grid(tuple(shape.tolist()), grid.affine @ from_matvec(np.diag(step), (old - 1 - step * (shape - 1)) / 2))


def coarsen(volume: Volume, millimetres: float) -> Volume:
    """Average a volume to voxels of that size, along the axes where they are finer."""
    grid = respace(volume.grid, volume.grid.spacing.clip(min=millimetres))
    array = volume.array
    for axis, (at, step) in enumerate(_positions(volume.grid, grid)):
        weights = (1 - np.abs(np.arange(volume.grid.shape[axis]) - at[:, None]) / step).clip(min=0)
        array = _apply_along(array, weights / weights.sum(1, keepdims=True), axis)
    return Volume(array, grid)


def upsample(volume: Volume, spacing: np.ndarray) -> Volume:
    """Interpolate by cubic B-spline along the volume's own axes. It equals `resample`, and is far quicker."""
    grid = respace(volume.grid, spacing)
    array = volume.array
    for axis, (at, step) in enumerate(_positions(volume.grid, grid)):
        size = volume.grid.shape[axis]
        if abs(step - 1) * size > 1e-3:
            weights = [ndimage.map_coordinates(unit, [at], order=3, mode="mirror") for unit in np.eye(size)]
            array = _apply_along(array, np.where(np.abs(weights) < 1e-7, 0, weights).T, axis)
    return Volume(array, grid)


def resample(volume: Volume, grid: Grid, to_volume: np.ndarray | None = None, is_linear: bool = False) -> np.ndarray:
    """Return the volume's values on `grid`, by cubic B-spline unless `is_linear`, and NaN outside the volume.

    `to_volume` takes world points of `grid` to the volume's.
    """
    import SimpleITK as sitk

    matrix = np.linalg.inv(volume.grid.affine) @ (np.eye(4) if to_volume is None else to_volume) @ grid.affine
    image = sitk.GetImageFromArray(np.asarray(volume.array.T, np.float32))
    transform = sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())
    interpolator = sitk.sitkLinear if is_linear else sitk.sitkBSpline
    found = sitk.Resample(image, list(map(int, grid.shape)), transform, interpolator, defaultPixelValue=np.nan)
    return sitk.GetArrayFromImage(found).T


def interpolation_matrix(size: int, points: int) -> np.ndarray:
    """Return the matrix that interpolates `size` values linearly from fewer `points`, with both ends in common."""
    positions = np.linspace(0, points - 1, size)[:, None]
    return (1 - np.abs(positions - np.arange(points))).clip(min=0).astype(np.float32)


def _positions(old: Grid, new: Grid) -> list[tuple[np.ndarray, float]]:
    """Return, for each axis, where the new voxels lie among the old ones, and the step between them."""
    matrix = np.linalg.inv(old.affine) @ new.affine
    return [(matrix[i, 3] + matrix[i, i] * np.arange(size), matrix[i, i]) for i, size in enumerate(new.shape)]


def _apply_along(array: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    """Multiply one axis of a 3D array by `weights`, without moving its voxels about in memory first."""
    if array.strides[0] < array.strides[2]:
        return _apply_along(array.T, weights, 2 - axis).T
    array = np.ascontiguousarray(array, np.result_type(array, np.float32))
    weights = weights.astype(array.dtype)
    if axis == 0:
        return np.tensordot(weights, array, 1)
    return weights @ array if axis == 1 else np.tensordot(array, weights.T, 1)
