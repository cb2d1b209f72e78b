"""Resample within slices."""

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import from_matvec
from torch.nn import functional

from susan.errors import ScanError, UsageError
from susan.transforms.load_scan import current_grid
from susan.transforms.regrid import Regridd

MAX_SIDE = 2048  # pixels


class ResampleSlicesd(Regridd):
    """Bilinear, to pixels of about `pixel_mm` or to `size` x `size`, over the same field of view.

    A label map becomes one channel a class, holding the class's share of each pixel from 0 to 255. That keeps
    borders where they were to a fraction of a pixel.
    """

    def __init__(self, classes: int, pixel_mm: float | None = None, size: int | None = None) -> None:
        if not (size or (pixel_mm and pixel_mm > 0)):
            raise UsageError(f"pixel_mm must be above zero; got {pixel_mm!r}")
        self.classes, self.pixel_mm, self.size = classes, pixel_mm, size

    def regrid(self, image: MetaTensor, voxels: torch.Tensor, is_label: bool) -> tuple[torch.Tensor, np.ndarray]:
        grid = current_grid(image)
        # The nudge rounds exact halves alike, whatever a float32 header did to the spacing.
        size = [self.size or max(1, round(mm / self.pixel_mm + 1e-3)) for mm in (grid.spacing * grid.shape)[1:]]
        if max(size) > MAX_SIDE:
            raise ScanError(f"too large: {grid} gives slices of {max(size)} pixels, and the limit is {MAX_SIDE}")

        def resized(slices: torch.Tensor) -> torch.Tensor:
            return functional.interpolate(slices.float(), size, mode="bilinear", antialias=True)

        if is_label:
            voxels = torch.cat([(resized(voxels == label) * 255).round().byte() for label in range(self.classes)])
        else:
            voxels = resized(voxels)
        scale = np.divide(grid.shape, (grid.shape[0], *size))
        return voxels, from_matvec(np.diag(scale), (scale - 1) / 2)
