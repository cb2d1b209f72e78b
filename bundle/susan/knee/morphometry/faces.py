"""A bone's surface as the faces of its voxels, with the normal of the smooth surface at each.

Masks are in slice order. Positions are millimetres along their axes, from the middle of the first voxel.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

FINE_MM = 1.25  # voxels are counted only along axes that are at least this fine
NORMAL_MM = 1.3  # the width of the Gaussian over which the steps of the voxels are evened out
LATTICE_MM = 1.0
MAX_SLOPE = 3.0  # of a surface against the slice axis, beyond which the next slice shows another part of it
ASIDE_MM = 2.0


@dataclass(eq=False)
class Faces:
    voxels: np.ndarray  # of bone
    outward: np.ndarray  # the step from there across the face
    points: np.ndarray
    directions: np.ndarray  # unit vectors: the normal, or with thick slices its part within the slice
    areas: np.ndarray  # as projected onto `directions`


def are_thick(spacing: np.ndarray) -> bool:
    """Say whether the slices are too far apart for voxels to be counted across them."""
    return bool(spacing[0] > FINE_MM)


def bone_faces(bone: np.ndarray, spacing: np.ndarray) -> Faces:
    """Return the faces of a boolean `bone`.

    Those between thick slices are left out, as the cartilage on them lies between the slices too.
    """
    voxels = []
    outward = []
    for axis in _fine_axes(spacing):
        steps = np.diff(bone.view(np.int8), axis=axis)
        where = np.unravel_index(np.flatnonzero(steps), steps.shape)
        unit = np.eye(3, dtype=int)[axis]
        is_entry = steps[where][:, None] > 0
        voxels.append(np.stack(where, 1) + is_entry * unit)
        outward.append(np.where(is_entry, -unit, unit))
    inner = np.concatenate(voxels)
    step = np.concatenate(outward)
    points = (inner + step / 2) * spacing
    vectors = step * (spacing.prod() / spacing)
    sums = _local_sums(points, vectors, spacing, bone.shape)
    directions = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9)
    return Faces(inner, step, points, directions, (vectors * directions).sum(1))


def measure_slopes(faces: Faces, chosen: np.ndarray, slice_mm: float) -> np.ndarray:
    """Return how steeply the `chosen` faces move from slice to slice, and NaN where no neighbour shows it.

    Other faces have no say, or the side wall of a condyle would tilt the normals of its outermost cartilage.
    """
    points = faces.points[chosen]
    directions = faces.directions[chosen]
    apart = np.array([1000.0, 1, 1])  # so that a search stays in one slice
    tree = KDTree(points * apart, balanced_tree=False)
    total = np.zeros(len(points))
    count = np.zeros(len(points))
    for side in (-1, 1):
        beside = points + np.array([side * slice_mm, 0, 0])
        distances, nearest = tree.query(beside * apart, distance_upper_bound=MAX_SLOPE * slice_mm)
        nearest = nearest.clip(max=len(points) - 1)
        rise = ((points[nearest] - beside) * directions).sum(1)
        is_above = distances - np.abs(rise) < ASIDE_MM / 2
        found = is_above & ((directions[nearest] * directions).sum(1) > 0.5)
        total = total + found * side * rise
        count = count + found
    return total / np.where(count, count * slice_mm, np.nan)


def _fine_axes(spacing: np.ndarray) -> tuple[int, ...]:
    return (1, 2) if are_thick(spacing) else (0, 1, 2)


def _local_sums(points: np.ndarray, vectors: np.ndarray, spacing: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The area vectors of a patch add up to its mean normal, however stepped it is."""
    cell = np.maximum(spacing, LATTICE_MM)
    size = np.ceil(np.array(shape) * spacing / cell).astype(int) + 1
    cells = np.ravel_multi_index(tuple(np.rint(points / cell).astype(int).T), size)
    widths = NORMAL_MM / cell * (0 if are_thick(spacing) else 1, 1, 1)
    sums = np.zeros_like(vectors)
    for axis in _fine_axes(spacing):
        lattice = np.bincount(cells, vectors[:, axis], size.prod()).astype(np.float32).reshape(size)
        smooth = ndimage.gaussian_filter(lattice, widths, mode="constant", truncate=3)
        sums[:, axis] = ndimage.map_coordinates(smooth, (points / cell).T, order=1)
    return sums
