"""What every reader returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import nibabel as nib
import numpy as np

from susan.io.geometry import Grid


@dataclass(frozen=True, eq=False)
class Stored:
    """One 3D volume as a header describes it, before any voxel is read. A file or series can hold several."""

    grid: Grid
    read: Callable[[], np.ndarray]
    description: str = ""
    header: nib.Nifti1Header | None = None  # of a NIfTI input: outputs copy its qform and sform


@dataclass(eq=False)
class Volume:
    array: np.ndarray
    grid: Grid
    header: nib.Nifti1Header | None = None
    notes: list[str] = field(default_factory=list)

    def in_slice_order(self, plane: str | None = None) -> np.ndarray:
        return nib.orientations.apply_orientation(self.array, self.grid.slice_order(plane))

    def sliced(self) -> "Volume":
        """In slice order, with its grid."""
        return Volume(np.ascontiguousarray(self.in_slice_order()), self.grid.sliced())

    def moved(self, matrix: np.ndarray) -> "Volume":
        """The same voxels, where `matrix` takes them in world space."""
        return Volume(self.array, Grid(self.grid.shape, matrix @ self.grid.affine))

    def on(self, grid: Grid) -> np.ndarray:
        """The array in the axis order of `grid`; refused where the voxels are not the same ones."""
        return nib.orientations.apply_orientation(self.array, self.grid.order_to_match(grid))
