"""Voxel grids.

An *affine* maps voxel indices to world millimetres, with x to the patient's right, y anterior and z superior.
*Slice order* is the one arrangement in which all scans are processed and drawn: (slice, row, column).
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel import orientations
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from nibabel.eulerangles import euler2mat

from susan.errors import ScanError, UsageError

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
MIN_SLICES = 4
MAX_VOXELS = 1024 * 1024 * 512
MAX_VOLUMES = 1024  # in one file or series
MAX_EXTENT_MM = 1000.0  # no scanner sees more, and resampling a larger claim would exhaust memory
MAX_SHEAR = 0.01  # cosine between axes: rounded headers stay far below it, a gantry tilt of one degree is above
COARSER = 1.2 - 1e-4  # "20% coarser", less what float32 headers lose
SAME_POSITION_VOXELS = 0.1  # grids whose corners agree this closely are one grid

PLANES = ("sagittal", "coronal", "axial")
# World directions of (slice, row, column) for each plane: as radiologists view it.
VIEWS = np.array(
    [
        [[-1, 0, 0], [0, 0, -1], [0, -1, 0]],
        [[0, -1, 0], [0, 0, -1], [-1, 0, 0]],
        [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
    ]
)
# A slight turn, so that a scan at exactly 45 degrees falls to the same side in every axis order.
_TIE_BREAK = euler2mat(0.0011, 0.0023, 0.0037)


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of a volume lie."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        return voxel_sizes(self.affine)

    @property
    def directions(self) -> np.ndarray:
        """One unit vector a column."""
        return self.affine[:3, :3] / self.spacing

    @property
    def slice_axis(self) -> int:
        """The axis that is coarsest by 20% or more, else the one nearest left-right."""
        _, second, coarsest = np.argsort(self.spacing)
        if self.spacing[coarsest] >= COARSER * self.spacing[second]:
            return int(coarsest)
        return int(np.abs((_TIE_BREAK @ self.directions)[0]).argmax())

    @property
    def plane(self) -> str:
        return PLANES[np.abs(_TIE_BREAK @ self.directions[:, self.slice_axis]).argmax()]

    @property
    def axes(self) -> str:
        """Where each voxel axis points, in nibabel's three letters."""
        return "".join(orientations.aff2axcodes(self.affine))

    @property
    def is_default(self) -> bool:
        """Whether it lies as programs lay an array that has no pose: along the world's axes, from the origin."""
        return bool(np.allclose(np.abs(self.directions), np.eye(3), atol=1e-6) and not self.affine[:3, 3].any())

    def restated(self, axes: str) -> "Grid":
        """Return this grid with the world turned or mirrored around it, so that its voxel axes point to `axes`."""
        true = orientations.inv_ornt_aff(orientations.axcodes2ornt(axes), (1, 1, 1)).T
        stated = orientations.inv_ornt_aff(orientations.axcodes2ornt(self.axes), (1, 1, 1))
        return Grid(self.shape, true @ stated @ self.affine)

    def __str__(self) -> str:
        sizes = " x ".join(f"{size:.3g}" for size in self.spacing)
        return f"{' x '.join(map(str, self.shape))} voxels of {sizes} mm"

    def check(self, is_cropped: bool = False) -> None:
        """Refuse, from the header alone, a grid that cannot be processed. Cropped labels may be of any thickness."""
        size = " x ".join(map(str, self.shape))
        if math.prod(self.shape) > MAX_VOXELS:
            raise ScanError(f"too large: the header claims {size} voxels, and the limit is 1024 x 1024 x 512 in all")
        if min(self.shape) < MIN_SLICES and not is_cropped:
            count = "a single slice" if min(self.shape) == 1 else f"only {min(self.shape)} slices"
            raise ScanError(f"{count} ({size} voxels); a volume needs at least {MIN_SLICES} slices")
        if not np.isfinite(self.affine).all() or self.spacing.min() <= 0:
            raise ScanError("the header has no valid geometry: a voxel size is zero or not a number")
        if (self.spacing * self.shape).max() > MAX_EXTENT_MM:
            raise ScanError(f"the header claims {self}; the limit is {MAX_EXTENT_MM:.0f} mm a side. Check its units")
        shear = np.abs(self.directions.T @ self.directions - np.eye(3)).max()
        if shear > MAX_SHEAR:
            degrees = math.degrees(math.asin(min(shear, 1)))
            raise ScanError(
                f"sheared by {degrees:.1f} degrees (gantry tilt or an affine registration); resample it to right angles"
            )

    def slice_order(self, plane: str | None = None) -> np.ndarray:
        """The nibabel orientation that puts an array on this grid into slice order, or into cuts in another `plane`."""
        cosines = VIEWS[PLANES.index(plane or self.plane)] @ _TIE_BREAK @ self.directions
        across = self.slice_axis if plane in (None, self.plane) else int(np.abs(cosines[0]).argmax())
        first, second = (axis for axis in range(3) if axis != across)
        if abs(cosines[1, first]) + abs(cosines[2, second]) < abs(cosines[1, second]) + abs(cosines[2, first]):
            first, second = second, first
        order = np.zeros((3, 2))
        for target, axis in enumerate((across, first, second)):
            order[axis] = target, np.sign(cosines[target, axis])
        return order

    def reordered(self, order: np.ndarray) -> "Grid":
        shape = tuple(self.shape[axis] for axis in np.argsort(order[:, 0]))
        return Grid(shape, self.affine @ orientations.inv_ornt_aff(order, self.shape))

    def sliced(self, plane: str | None = None) -> "Grid":
        return self.reordered(self.slice_order(plane))

    def box(self, corner: np.ndarray, shape: np.ndarray) -> "Grid":
        """A block of this grid's voxels, which may reach beyond it."""
        return Grid(tuple(shape.tolist()), self.affine @ from_matvec(np.eye(3), corner))

    def box_of(self, other: "Grid") -> tuple[np.ndarray, np.ndarray]:
        """The corner and shape of the block from the first voxel of `other` to its last."""
        ends = apply_affine(np.linalg.inv(self.affine) @ other.affine, [(0, 0, 0), np.array(other.shape) - 1])
        ends = np.rint(ends).astype(int)
        return ends.min(0), np.ptp(ends, axis=0) + 1

    def order_to_match(self, other: "Grid") -> np.ndarray:
        """The orientation that turns this grid into `other`, which must hold the same voxels in any axis order."""
        order = orientations.io_orientation(np.linalg.inv(other.affine) @ self.affine)
        turned = self.reordered(order)
        if turned.shape != other.shape:
            raise ScanError(f"on different grids: {self}, against {other}")
        corners = np.array(list(itertools.product(*[(0, size - 1) for size in other.shape])))
        offsets = apply_affine(np.linalg.inv(other.affine) @ turned.affine, corners) - corners
        if np.abs(offsets).max() > SAME_POSITION_VOXELS:
            millimetres = np.linalg.norm(offsets * other.spacing, axis=1).max()
            raise ScanError(f"on different grids: the headers place them up to {millimetres:.1f} mm apart")
        return order


@dataclass(frozen=True)
class Slicing:
    """How a scan was acquired, which a resampled one's grid no longer shows."""

    normal: tuple[float, ...]  # of its slices, in world space
    spacing_mm: float

    @property
    def plane(self) -> str:
        return PLANES[np.abs(self.normal).argmax()]

    @classmethod
    def from_record(cls, stored: dict[str, Any]) -> "Slicing":
        """Return the slicing that `dataclasses.asdict` made `stored` from."""
        return cls(tuple(stored["normal"]), stored["spacing_mm"])

    @classmethod
    def of(cls, grid: Grid) -> "Slicing":
        return cls(tuple(grid.directions[:, grid.slice_axis].tolist()), float(grid.spacing[grid.slice_axis]))


def parse_orientation(text: object) -> str:
    """Return an orientation code in capitals, or "" for none.

    Raises:
        UsageError: It does not name each of the three axes once.
    """
    code = "" if text is None else str(text).strip().upper()
    if code and not (len(code) == 3 and all(set(code) & set(axis) for axis in ("LR", "PA", "IS"))):
        raise UsageError(
            "--orientation is three letters that say where the voxel axes point: one of L and R, one of P and A, "
            f"and one of I and S, as in PIL; got {text!r}"
        )
    return code


def check_volume_count(count: int) -> None:
    if count > MAX_VOLUMES:
        raise ScanError(f"too large: the header claims {count} volumes, and the limit is {MAX_VOLUMES}")


def box_around(region: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The block of a 3D array that holds its true voxels, and so many more on each side. One voxel where none is."""
    shadow: np.ndarray = np.asarray(region.any(0))
    filled = map(np.flatnonzero, (region.any((1, 2)), shadow.any(1), shadow.any(0)))
    return tuple(slice(max(one[0] - margin, 0), one[-1] + 1 + margin) if len(one) else slice(0, 1) for one in filled)
