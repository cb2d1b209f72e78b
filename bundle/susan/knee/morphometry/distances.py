"""Signed distances to the surface of a region, which stay smooth between thick slices.

Distances are in millimetres, and negative inside. With thick slices they are taken within each slice and interpolated
from slice to slice, so that an outline moves steadily to the next one and leaves no terrace.
"""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

from susan.io.geometry import Grid, box_around
from susan.io.volume import Volume
from susan.knee.shape.trilinear import trilinear

STEP_MM = 1.0  # between stored distances, which place the surface far more finely
BLUR_MM = 0.55  # the width of the Gaussian that evens out the steps of the pixels
BLUR_PIXELS = 0.5  # the same, where pixels are coarse
FAR_MM = 10.0  # distances stop here, since an outline further from the next slice's is another part of the surface
MARGIN_STEPS = 6
THICK_MM = 1.25  # slices from this spacing on are interpolated


class Distances:
    """The signed distances to a region, at any point of its world space.

    The surface is open where the field of view cuts the region: beyond it, the outermost distances go on.

    Args:
        region: A boolean volume in slice order, with at least one true voxel.
        step_mm: The spacing of the stored distances. Detail under about twice this size is rounded off.
    """

    def __init__(self, region: Volume, step_mm: float = STEP_MM) -> None:
        margins = np.ceil(MARGIN_STEPS * step_mm / region.grid.spacing).astype(int)
        sides = zip(box_around(region.array), margins, strict=True)
        part = region.part([slice(max(side.start - margin, 0), side.stop + margin) for side, margin in sides])
        self.step_mm = step_mm
        self.stored = _signed_distances(part, step_mm)

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the distances at (n, 3) points."""
        return trilinear(self.stored.array, apply_affine(np.linalg.inv(self.stored.grid.affine), points).T)

    def slopes_at(self, points: np.ndarray) -> np.ndarray:
        """Return the gradients at (n, 3) points. Near the surface they are about its outward unit normals."""
        steps = self.step_mm * np.vstack([np.eye(3), -np.eye(3)])
        around = self.at((points[:, None] + steps).reshape(-1, 3)).reshape(-1, 2, 3)
        return (around[:, 0] - around[:, 1]) / (2 * self.step_mm)

    def on(self, grid: Grid) -> np.ndarray:
        """Return the distances at the voxels of `grid`."""
        return trilinear(self.stored.array, voxel_positions(grid, self.stored.grid))

    def surface_points(self) -> np.ndarray:
        """Return points that lie evenly over the surface, about one step apart."""
        grid = self.stored.grid
        voxels = np.argwhere(np.abs(self.stored.array) < grid.spacing.min() / 2)
        return self.project(apply_affine(grid.affine, voxels))

    def project(self, points: np.ndarray, level: float = 0.0) -> np.ndarray:
        """Return points near the surface, moved to `level` mm from it. With no clear direction they move less."""
        slopes = self.slopes_at(points)
        squares = (slopes**2).sum(1).clip(min=0.5)
        return points - slopes * ((self.at(points) - level) / squares)[:, None]


def voxel_positions(grid: Grid, other: Grid) -> np.ndarray:
    """Return the (3, ...) voxel positions in `other` of all voxels of `grid`."""
    matrix = (np.linalg.inv(other.affine) @ grid.affine).astype(np.float32)
    first, second, third = np.ix_(*(np.arange(size, dtype=np.float32) for size in grid.shape))
    return np.stack([row[3] + row[0] * first + row[1] * second + row[2] * third for row in matrix[:3]])


def depth_in_view(view: Grid, positions: np.ndarray) -> np.ndarray:
    """Return how many millimetres (3, ...) voxel positions lie within the field of view."""
    sides = zip(positions, view.shape, view.spacing.tolist(), strict=True)
    return np.minimum.reduce([np.minimum(along + 0.5, size - 0.5 - along) * mm for along, size, mm in sides])


def _signed_distances(region: Volume, step_mm: float) -> Volume:
    """Return the distances on a grid of about `step_mm` along the region's own axes."""
    spacing = region.grid.spacing
    last = np.array(region.grid.shape) - 1
    counts = np.ceil(last * spacing / step_mm).astype(int).clip(min=1) + 1
    strides = last.clip(min=1) / (counts - 1)
    positions = [np.arange(count) * stride for count, stride in zip(counts, strides, strict=True)]
    steps = strides * spacing
    is_thick = bool(spacing[0] > THICK_MM and last[0] > 0)
    axes = (1, 2) if is_thick else (0, 1, 2)
    blur_mm = max(BLUR_MM * step_mm / STEP_MM, BLUR_PIXELS * spacing[list(axes)].max())

    shares = region.array.astype(np.float32)
    for axis in axes:
        shares = _blur_along(shares, axis, positions[axis], blur_mm / spacing[axis])
    apart = np.array([2 * FAR_MM if is_thick else steps[0], *steps[1:]])  # so that no distance crosses thick slices
    distances = _spread_from_edge(shares, blur_mm, apart)
    if is_thick:
        distances = PchipInterpolator(np.arange(len(distances)), distances)(positions[0]).astype(np.float32)
        # Where the outline moves fast from slice to slice, the surface is nearer than it is within the slice.
        distances /= np.hypot(1, np.gradient(distances, float(steps[0]), axis=0))
    return Volume(distances, Grid(distances.shape, region.grid.affine @ from_matvec(np.diag(strides))))


def _blur_along(array: np.ndarray, axis: int, positions: np.ndarray, width: float) -> np.ndarray:
    """Return the voxels, blurred by a Gaussian of `width` voxels, at `positions` along one axis."""
    borders = np.arange(array.shape[axis] + 1) - 0.5
    weights = np.diff(ndtr(((borders - positions[:, None]) / width).clip(-4, 4)), axis=1)
    weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return np.moveaxis(np.tensordot(weights, array, (1, axis)), 0, axis)


def _spread_from_edge(shares: np.ndarray, blur_mm: float, spacing: np.ndarray) -> np.ndarray:
    """Return distances from a blurred region. The blur gives them at its edge, and they grow outward from there."""
    signs = np.where(shares > 0.5, np.float32(-1), np.float32(1))
    is_edge = np.abs(shares - 0.5) < 0.47
    if not is_edge.any():
        return signs * FAR_MM
    at_edge = np.zeros_like(shares)
    at_edge[is_edge] = -blur_mm * ndtri(shares[is_edge])
    to_edge, nearest = ndimage.distance_transform_edt(~is_edge, spacing, return_indices=True)
    return (at_edge[*nearest] + signs * to_edge.astype(np.float32)).clip(-FAR_MM, FAR_MM)
