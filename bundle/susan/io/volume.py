"""What every reader returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import nibabel as nib
import numpy as np

from susan.doubts import Doubt
from susan.errors import ScanError
from susan.io.content import Content
from susan.io.dicom.frames import Frame
from susan.io.geometry import Grid, box_around
from susan.io.viewers import itk_grid


@dataclass(frozen=True, eq=False)
class Stored:
    """One 3D volume as a header describes it, before any voxel is read. A file or series can hold several."""

    grid: Grid
    read: Callable[[], np.ndarray]
    description: str = ""
    header: nib.Nifti1Header | None = None  # of a NIfTI input: outputs copy its qform and sform
    frames: Sequence[Frame] = ()  # of a DICOM series, in the order of the last axis
    fields: Mapping[str, str] = field(default_factory=dict)  # of a segmentation, of which this is a layer
    content: Content = Content.MAGNITUDE
    echo_ms: float = 0.0  # zero where it is not known
    is_gradient_echo: bool | None = None
    unit: str = ""
    is_posed: bool = True
    file_grid: Grid | None = None

    def restated(self, orientation: str) -> "Stored":
        """Return it with the true axes that the user gave, if any."""
        if not orientation:
            return self
        return replace(self, grid=self.grid.restated(orientation), file_grid=self.grid, is_posed=True)

    def as_volume(self, array: np.ndarray) -> "Volume":
        return Volume(array, self.grid, self.header, is_posed=self.is_posed, file_grid=self.file_grid, unit=self.unit)


@dataclass(eq=False)
class Volume:
    """An array, and where it truly lies in the patient."""

    array: np.ndarray
    grid: Grid
    header: nib.Nifti1Header | None = None
    notes: list[str] = field(default_factory=list)
    is_posed: bool = True  # whether its header, or the user, says how it lies in the patient
    is_cropped: bool = False  # a label map that may cover only the box around its labels

    file_grid: Grid | None = None  # what its header says, where the user restated its axes
    unit: str = ""  # of a map's values
    doubts: list[Doubt] = field(default_factory=list)  # that reading it raised

    @property
    def stored_grid(self) -> Grid:
        """The grid in its file. A NIfTI output is written on it, so that it overlays that file as it is."""
        return self.file_grid or self.grid

    @property
    def viewer_grid(self) -> Grid:
        """Where ITK, and so 3D Slicer, places its file. Outputs in other formats than NIfTI are written on it."""
        return self.stored_grid if self.header is None else itk_grid(self.header, self.grid.shape)

    def with_array(self, array: np.ndarray) -> "Volume":
        """Return other values for the same voxels, such as a scan's mask."""
        return Volume(array, self.grid, self.header, is_posed=self.is_posed, file_grid=self.file_grid)

    def in_slice_order(self, plane: str | None = None) -> np.ndarray:
        return nib.orientations.apply_orientation(self.array, self.grid.slice_order(plane))

    def sliced(self) -> "Volume":
        """In slice order, with its grid."""
        return Volume(np.ascontiguousarray(self.in_slice_order()), self.grid.sliced(), is_posed=self.is_posed)

    def part(self, box: Sequence[slice]) -> "Volume":
        array = self.array[*box]
        grid = self.grid.box(np.array([one.start for one in box]), np.array(array.shape))
        return Volume(array, grid, is_posed=self.is_posed)

    def in_view(self, tolerance: float = 0.0) -> tuple[slice, ...]:
        """The box of a scan without its blank margins: the outer layers that vary by no more than `tolerance`."""

        def blank(layers: np.ndarray) -> int:
            return next((index for index, layer in enumerate(layers) if np.ptp(layer) > tolerance), 0)

        views = (np.moveaxis(self.array, axis, 0) for axis in range(3))
        return tuple(slice(blank(layers), len(layers) - blank(layers[::-1])) for layers in views)

    def view_corners(self) -> list[list[float]]:
        """The first and the last voxel of that box, in world space."""
        corners = np.transpose([(one.start, one.stop - 1) for one in self.in_view()])
        return nib.affines.apply_affine(self.grid.affine, corners).tolist()

    def within(self, corners: Sequence[Sequence[float]]) -> "Volume":
        """Of a label map, the part between its scan's `view_corners`, widened so that no label is lost."""
        ends = np.rint(nib.affines.apply_affine(np.linalg.inv(self.grid.affine), corners)).astype(int)
        first = ends.min(0).clip(min=0)
        stop = ends.max(0) + 1
        sides = zip(first, stop, box_around(self.array > 0), strict=True)
        return self.part([slice(min(low, own.start), max(high, own.stop)) for low, high, own in sides])

    def moved(self, matrix: np.ndarray) -> "Volume":
        """The same voxels, where `matrix` takes them in world space."""
        return Volume(self.array, Grid(self.grid.shape, matrix @ self.grid.affine))

    def on(self, grid: Grid) -> np.ndarray:
        """The array in the axis order of `grid`; refused where the voxels are not the same ones."""
        if not self.is_cropped:
            return nib.orientations.apply_orientation(self.array, self.grid.order_to_match(grid))
        corner, shape = grid.box_of(self.grid)
        array = Volume(self.array, self.grid).on(grid.box(corner, shape))
        inner = array[*map(slice, (-corner).clip(min=0), (grid.shape - corner).clip(min=0))]
        if array.any() and not inner.any():
            raise ScanError("on different grids: the headers place the labels outside the scan")
        whole = np.zeros(grid.shape, array.dtype)
        whole[*map(slice, corner.clip(min=0), corner.clip(min=0) + inner.shape)] = inner
        return whole

    def covering(self, other: Grid) -> "Volume":
        """A cropped label map, widened to the field of view of `other`. Any other volume stays as it is."""
        if not self.is_cropped:
            return self
        corner, shape = self.grid.box_of(other)
        first = corner.clip(max=0)
        grid = self.grid.box(first, np.maximum(corner + shape, self.grid.shape) - first)
        grid.check(is_cropped=True)
        return Volume(self.on(grid), grid)
