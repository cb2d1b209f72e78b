"""Carry atlases' labels onto a scan, and let them vote."""

from typing import Any

import numpy as np
from scipy import ndimage

from susan.baselines.deformable import BINS, Warp
from susan.io.geometry import Grid
from susan.io.volume import Volume

UNSEEN = 255  # where an atlas does not reach
NEIGHBOURHOOD = 6.0  # working pixels
LEAST_ERROR = 1e-3  # squared


class WarpResampler:
    """Resamples volumes by one warp. That is worked out on the `working` grid alone, as a spline is slow and smooth."""

    def __init__(self, warp: Warp, working: Grid) -> None:
        import SimpleITK as sitk

        self.field = sitk.DisplacementFieldTransform(
            sitk.TransformToDisplacementField(warp.transform(), sitk.sitkVectorFloat64, *_geometry(working))
        )

    def image(self, volume: Volume, grid: Grid) -> np.ndarray:
        """Return the image on `grid`, with NaN where it does not reach."""
        return _resample(volume, grid, self.field, "sitkLinear", np.nan)

    def labels(self, volume: Volume, grid: Grid) -> np.ndarray:
        """Return the labels on `grid`, with `UNSEEN` where they do not reach."""
        return _resample(volume, grid, self.field, "sitkLabelLinear", UNSEEN)


def local_weights(moved: np.ndarray, fixed: Volume, grid: Grid) -> np.ndarray:
    """Return, on `grid`, one over the error with which a registered atlas predicts `fixed` around each voxel.

    The prediction is the mean of `fixed` wherever the atlas has the same value, so the contrasts may differ.
    """
    import SimpleITK as sitk

    seen = np.isfinite(moved)
    bins = (moved[seen] * BINS).astype(int)
    means = np.bincount(bins, fixed.array[seen]) / np.bincount(bins).clip(min=1)
    errors = np.full(moved.shape, 2 * fixed.array.var(), np.float32)
    errors[seen] = (means[bins] - fixed.array[seen]) ** 2
    near = ndimage.gaussian_filter(errors, NEIGHBOURHOOD * fixed.grid.spacing.min() / fixed.grid.spacing)
    return _resample(Volume(1 / (near + LEAST_ERROR), fixed.grid), grid, sitk.Transform(), "sitkLinear", 1)


class Vote:
    """Sums weights for each of the `classes`, so that memory does not grow with the number of atlases."""

    def __init__(self, classes: int, shape: tuple[int, ...]) -> None:
        self.sums = np.zeros((classes, *shape), np.float32)

    def add(self, labels: np.ndarray, weights: np.ndarray | float = 1.0) -> None:
        """Count one atlas's labels."""
        for label, total in enumerate(self.sums):
            np.add(total, weights, out=total, where=labels == label)

    def winners(self) -> np.ndarray:
        """Return the label with the most weight at each voxel."""
        return self.sums.argmax(0).astype(np.uint8)

    def agreement(self, mask: np.ndarray) -> list[float]:
        """Return the Dice of the mean voter with `mask`, for each label after the background."""
        voters = self.sums.sum(0).clip(min=1e-9)
        found = []
        for label, total in enumerate(self.sums[1:], 1):
            shares = total / voters
            chosen = mask == label
            found.append(float(2 * shares[chosen].sum() / max(chosen.sum() + shares.sum(), 1)))
        return found


def _geometry(grid: Grid) -> tuple[list[Any], ...]:
    return (
        list(map(int, grid.shape)),
        grid.affine[:3, 3].tolist(),
        grid.spacing.tolist(),
        grid.directions.ravel().tolist(),
    )


def _resample(volume: Volume, grid: Grid, transform: Any, interpolator: str, outside: float) -> np.ndarray:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(volume.array.T)
    _, origin, spacing, direction = _geometry(volume.grid)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    size, *target = _geometry(grid)
    result = sitk.Resample(image, size, transform, getattr(sitk, interpolator), *target, outside)
    return sitk.GetArrayFromImage(result).T
