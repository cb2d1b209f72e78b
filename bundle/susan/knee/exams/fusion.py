"""Merge the aligned series of one knee into one sharp mask.

Each bone has two surfaces: its own, and that of the bone with its cartilage. Both are weighted means of the series'
signed distances, with the same weights. Where every series shows bare bone the two coincide, so it stays bare.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from susan.io.geometry import Grid
from susan.io.labels import KNEE_NAMES
from susan.io.volume import Volume
from susan.knee.exams.series import Series
from susan.knee.morphometry.distances import depth_in_view, voxel_positions
from susan.knee.shape.template import BONES, MENISCUS, TIBIA

VOXEL_MM = 0.5
LATTICE_MM = 2 * VOXEL_MM  # distances are smooth, so they are averaged on a coarser grid and then interpolated
REACH_MM = 4.0  # a series that puts the surface further off pulls no harder
FADING_MM = 4.0  # a series' weight falls to nothing over this distance from the edge of its view
NORMAL_MM = 1.5  # the width of the Gaussian over which a surface's direction is taken
POWER = 1.5  # of the inverse variances. Errors along slices are biases, which a mean does not cancel
SHARPENING = 0.8  # gives back what blurring the pixels and interpolating twice take from the surfaces
SLIVER_MM = 0.5  # thinner cartilage is only the interpolation's way to bare bone
SQUARE_COSINE = 0.5  # slices cut a surface squarely where its normal has a smaller cosine with theirs
LEAST_COMPARED = 200  # lattice points, each about a square millimetre
LEAST_COMPARED_MM = 1.0  # of cartilage, in either series
MENISCI = range(MENISCUS, len(KNEE_NAMES) + 1)


@dataclass(frozen=True, eq=False)
class Placed:
    """A series as it enters the mean.

    Args:
        series: Its mask.
        matrices: For each bone, the matrix from the series' world space to the result's.
        trust: For a bone, the factor on the series' weight where that is not one.
    """

    series: Series
    matrices: Mapping[int, np.ndarray]
    trust: Mapping[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Difference:
    """The mean absolute difference in a cartilage's thickness, where a series and the first both cut it squarely."""

    part: int  # the series' position among those that were merged
    label: int
    thickness_mm: float


@dataclass(frozen=True, eq=False)
class Fusion:
    mask: Volume
    differences: list[Difference]


@dataclass(eq=False)
class _Reading:
    """What one series shows of one structure, on the lattice."""

    inner: np.ndarray  # the distances to the structure
    outer: np.ndarray  # to the structure with its cartilage
    depth_mm: np.ndarray  # within the field of view
    weights: np.ndarray
    is_square: np.ndarray = field(init=False)


def fuse(parts: Sequence[Placed]) -> Fusion:
    """Return one mask at 0.5 mm along the axes of the first part, which holds every structure that any part has."""
    lattice = _lattice_around(parts)
    shape = tuple(2 * size - 1 for size in lattice.shape)
    labels = np.zeros(shape, np.uint8)
    nearest = np.zeros(shape, np.float32)  # where two structures meet, a voxel goes to the one that it lies deeper in
    differences = []
    for label in (*BONES, *MENISCI):
        bone = label if label in BONES else TIBIA
        shown = {index: part for index, part in enumerate(parts) if label in part.series.labels}
        if not shown:
            continue
        first, stop = _box_on(lattice, [_corners(part, bone, label) for part in shown.values()])
        grid = lattice.box(first, stop - first)
        readings = {index: _read(part, bone, label, grid) for index, part in shown.items()}
        _weigh_by_direction(list(readings.values()), list(shown.values()), bone, grid)
        inner, outer = _mean_distances(list(readings.values()))
        differences += _compare(readings, inner, label + 1) if label in BONES and 0 in readings else []
        box = tuple(map(slice, 2 * first, 2 * stop - 1))
        _paint(labels[box], nearest[box], label, _doubled(inner), _doubled(outer))
    grid = Grid(shape, lattice.affine @ np.diag([0.5, 0.5, 0.5, 1]))
    return Fusion(Volume(labels, grid), differences)


def _corners(part: Placed, bone: int, label: int) -> np.ndarray:
    """Return the corners of the box around a structure and its cartilage, in the result's world space."""
    grid = part.series.outer(label).stored.grid
    voxels = list(itertools.product(*((0, size - 1) for size in grid.shape)))
    return apply_affine(part.matrices[bone] @ grid.affine, voxels)


def _lattice_around(parts: Sequence[Placed]) -> Grid:
    own = parts[0].series.mask.grid
    axes = Grid((1, 1, 1), from_matvec(own.directions * LATTICE_MM, own.affine[:3, 3]))
    corners = [_corners(part, bone, bone) for part in parts for bone in part.series.bones]
    voxels = apply_affine(np.linalg.inv(axes.affine), np.vstack(corners))
    first = np.floor(voxels.min(0)).astype(int)
    return axes.box(first, np.ceil(voxels.max(0)).astype(int) + 1 - first)


def _box_on(lattice: Grid, corners: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    voxels = apply_affine(np.linalg.inv(lattice.affine), np.vstack(corners))
    first = np.floor(voxels.min(0)).astype(int).clip(0, np.array(lattice.shape) - 2)
    return first, (np.ceil(voxels.max(0)).astype(int) + 1).clip(first + 2, lattice.shape)


def _read(part: Placed, bone: int, label: int, grid: Grid) -> _Reading:
    series = part.series
    own = Grid(grid.shape, np.linalg.inv(part.matrices[bone]) @ grid.affine)
    depth_mm = depth_in_view(series.mask.grid, voxel_positions(own, series.mask.grid))
    outer = series.outer(label).on(own)
    inner = series.bones[label].on(own) if label in BONES else outer
    weights = (depth_mm / FADING_MM).clip(1e-4, 1) * part.trust.get(bone, 1.0)
    return _Reading(inner.clip(-REACH_MM, REACH_MM), outer.clip(-REACH_MM, REACH_MM), depth_mm, weights)


def _weigh_by_direction(readings: list[_Reading], parts: list[Placed], bone: int, grid: Grid) -> None:
    """Lower each series' weights where its slices run along the surface, as all series together show it."""
    rough = _mean(readings, [one.inner + one.outer for one in readings])
    slopes = np.stack(np.gradient(ndimage.gaussian_filter(rough, NORMAL_MM / LATTICE_MM, truncate=2)))
    normals = slopes / np.sqrt((slopes**2).sum(0) + 1e-6)
    for reading, part in zip(readings, parts, strict=True):
        across = grid.directions.T @ part.matrices[bone][:3, :3] @ part.series.slicing.normal
        cosines = np.tensordot(across.astype(np.float32), normals, 1)
        reading.weights = reading.weights / part.series.variance(cosines) ** POWER
        reading.is_square = (np.abs(cosines) < SQUARE_COSINE) & (reading.depth_mm > FADING_MM)


def _mean(readings: list[_Reading], values: list[np.ndarray]) -> np.ndarray:
    total = np.add.reduce([one.weights * own for one, own in zip(readings, values, strict=True)])
    return total / np.add.reduce([one.weights for one in readings])


def _mean_distances(readings: list[_Reading]) -> tuple[np.ndarray, np.ndarray]:
    """Return the inner and the outer distances. A structure ends flat where the last field of view does."""
    unseen_mm = -np.maximum.reduce([one.depth_mm for one in readings])
    inner = _sharpen(_mean(readings, [one.inner for one in readings]))
    outer = _sharpen(_mean(readings, [one.outer for one in readings]))
    return np.maximum(inner, unseen_mm), np.maximum(outer, unseen_mm)


def _sharpen(distances: np.ndarray) -> np.ndarray:
    return distances + SHARPENING * (distances - ndimage.gaussian_filter(distances, 1, truncate=2))


def _compare(readings: dict[int, _Reading], inner: np.ndarray, label: int) -> list[Difference]:
    on_bone = np.abs(inner) < LATTICE_MM / 2
    thickness = {index: (one.inner - one.outer)[on_bone] for index, one in readings.items()}
    differences = []
    for index in sorted(readings.keys() - {0}):
        compared = (readings[0].is_square & readings[index].is_square)[on_bone]
        compared &= np.maximum(thickness[0], thickness[index]) > LEAST_COMPARED_MM
        if compared.sum() >= LEAST_COMPARED:
            apart_mm = np.abs(thickness[0] - thickness[index])[compared].mean()
            differences.append(Difference(index, label, float(apart_mm)))
    return differences


def _doubled(array: np.ndarray) -> np.ndarray:
    """Return the array with a value interpolated between any two neighbours."""
    result = np.empty([2 * size - 1 for size in array.shape], np.float32)
    result[::2, ::2, ::2] = array
    result[1::2, ::2, ::2] = (array[:-1] + array[1:]) / 2
    result[:, 1::2, ::2] = (result[:, :-1:2, ::2] + result[:, 2::2, ::2]) / 2
    result[:, :, 1::2] = (result[:, :, :-1:2] + result[:, :, 2::2]) / 2
    return result


def _paint(labels: np.ndarray, nearest: np.ndarray, label: int, inner: np.ndarray, outer: np.ndarray) -> None:
    is_nearest = outer < nearest
    is_inner = is_nearest & (inner < 0)
    is_cartilage = is_nearest & (inner - outer > SLIVER_MM)
    labels[is_cartilage] = label + 1
    labels[is_inner] = label
    np.copyto(nearest, outer, where=is_inner | is_cartilage)
