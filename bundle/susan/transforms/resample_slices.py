"""Resample within slices."""

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import from_matvec
from torch.nn import functional

from susan.errors import ScanError, UsageError
from susan.io.geometry import Grid
from susan.transforms.load_scan import current_grid
from susan.transforms.regrid import Regridd

SLAB_SLICES = 32  # what a GPU holds at once
MAX_SIDE = 2048  # pixels
MAX_PROBABILITIES = 2**31  # 8.6 GB: the knee model's for 512 slices of 400 x 400 mm


class ResampleSlicesd(Regridd):
    """Resamples the slices of "image" and any "label" bilinearly, over the same field of view.

    A label map becomes one channel a class, holding the class's share of each pixel from 0 to 255. That keeps borders
    where they were to a fraction of a pixel.

    Args:
        classes: The number of classes, with the background.
        pixel_mm: The size that the new pixels come nearest to.
        size: The side of the new slices in pixels, which takes the place of `pixel_mm`.
        device: Where the work is done. The result is on the CPU.

    Raises:
        UsageError: Where there is neither a `size` nor a `pixel_mm` above zero.
        ScanError: Where a scan would take too much memory.
    """

    def __init__(
        self, classes: int, pixel_mm: float | None = None, size: int | None = None, device: torch.device | str = "cpu"
    ) -> None:
        if not (size or (pixel_mm and pixel_mm > 0)):
            raise UsageError(f"pixel_mm must be above zero; got {pixel_mm!r}")
        self.classes = classes
        self.pixel_mm = pixel_mm
        self.size = size
        self.device = device

    def slice_size(self, grid: Grid) -> list[int]:
        """Return the new rows and columns of a `grid` in slice order, or refuse one that takes too much memory."""
        # The nudge rounds exact halves alike, whatever a float32 header did to the spacing.
        size = [self.size or max(1, round(mm / self.pixel_mm + 1e-3)) for mm in (grid.spacing * grid.shape)[1:]]
        if max(size) > MAX_SIDE:
            raise ScanError(f"too large: {grid} gives slices of {max(size)} pixels, and the limit is {MAX_SIDE}")
        if (count := self.classes * int(grid.shape[0]) * size[0] * size[1]) > MAX_PROBABILITIES:
            raise ScanError(
                f"too large: {grid} takes {count / MAX_PROBABILITIES:.1f} times the memory that a scan may; crop it"
            )
        return size

    def regrid(self, image: MetaTensor, voxels: torch.Tensor, is_label: bool) -> tuple[torch.Tensor, np.ndarray]:
        grid = current_grid(image)
        size = self.slice_size(grid)

        def resize(slices: torch.Tensor) -> torch.Tensor:
            slabs = (slab.to(self.device).float() for slab in slices.split(SLAB_SLICES, 1))
            parts = [functional.interpolate(one, size, mode="bilinear", antialias=True).cpu() for one in slabs]
            return torch.cat(parts, 1)

        if is_label:
            voxels = torch.cat([(resize(voxels == label) * 255).round().byte() for label in range(self.classes)])
        else:
            voxels = resize(voxels)
        scale = np.divide(grid.shape, (grid.shape[0], *size))
        return voxels, from_matvec(np.diag(scale), (scale - 1) / 2)
