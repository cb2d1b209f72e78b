"""Bring a scan to the resolution and scale that a synthesis network takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from susan.errors import ScanError
from susan.io.geometry import MAX_VOXELS, MIN_SLICES
from susan.io.volume import Volume
from susan.registration.intensity import standardise_tissue
from susan.registration.resample import respace, upsample
from susan.synthesis.focus import CartilageFocus
from susan.synthesis.likeness import TrainingScans, contrast_doubts, likeness_doubts
from susan.transforms.load_scan import as_tensor, current_grid


class PrepareSynthesisd(Transform):
    """Standardises "image", which is in slice order, resamples it by B-spline, and adds "doubts".

    Args:
        spacing: The voxel size of the synthetic image, in millimetres.
        seen: What the training scans were like. A scan that is unlike them is doubted.
        device: Where the knee model runs, which measures the contrast for a model that learned from knees.

    Raises:
        ScanError: The synthetic image would be too large or too thin.
    """

    def __init__(self, spacing: Sequence[float], seen: TrainingScans, device: torch.device | str = "cpu") -> None:
        self.spacing = np.array(spacing)
        self.seen = seen
        self._knee = CartilageFocus(0, device)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        image = data["image"]
        scan = Volume(standardise_tissue(image.as_tensor()[0].numpy()), current_grid(image))
        grid = respace(scan.grid, self.spacing)
        if np.prod(grid.shape, dtype=float) > MAX_VOXELS or min(grid.shape) < MIN_SLICES:
            raise ScanError(f"the synthetic image would have {grid}. Check the header's voxel size")
        fine = upsample(scan, self.spacing)
        meta = {key: image.meta[key] for key in ("original_affine", "spatial_shape")}
        doubts = likeness_doubts(data["scan"], self.seen)
        if "contrasts" in self.seen and not doubts:
            doubts = contrast_doubts(self._knee.measure_contrast(data["case"]), self.seen["contrasts"])
        return data | {"image": as_tensor(fine.array, fine.grid, meta), "doubts": data.get("doubts", []) + doubts}
