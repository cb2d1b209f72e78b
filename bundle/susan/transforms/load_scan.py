"""Read a scan, and its label map, into the data dictionary."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from susan.cases.selection import find_cases
from susan.errors import ScanError
from susan.io.case import Case
from susan.io.geometry import Grid
from susan.io.labels import read_labels
from susan.io.read import read_scan


def original_grid(image: MetaTensor) -> Grid:
    """The grid that the image was read on, from the entries that MONAI's own reader leaves too."""
    return Grid(tuple(map(int, image.meta["spatial_shape"])), np.asarray(image.meta["original_affine"]))


def as_tensor(array: np.ndarray, grid: Grid, meta: dict[str, Any] | None = None) -> MetaTensor:
    """With a channel axis in front. It shares the array's memory where it can."""
    array = array if array.flags.f_contiguous and array.flags.writeable else np.require(array, requirements=["C", "W"])
    return MetaTensor(torch.from_numpy(array)[None], torch.as_tensor(grid.affine), meta)


def current_grid(image: MetaTensor) -> Grid:
    return Grid(tuple(image.shape[1:]), image.affine.numpy())


class LoadScand(Transform):
    """Replaces "image", a case or a path, by its voxels with a channel axis; "scan" keeps the volume as read."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        scan = read_scan(_as_case(data["image"]))
        meta = {"original_affine": scan.grid.affine, "spatial_shape": scan.grid.shape}
        return data | {"image": as_tensor(scan.array, scan.grid, meta), "scan": scan}


class LoadLabeld(Transform):
    """Replaces "label", where there is one, by its voxels in the axis order of "image"."""

    def __init__(self, classes: int, label_map: dict[int, int] | None = None) -> None:
        self.classes, self.label_map = classes, label_map

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "label" not in data:
            return data
        grid = current_grid(data["image"])
        labels = read_labels(_as_case(data["label"]), self.classes - 1, self.label_map).on(grid)
        return data | {"label": as_tensor(labels, grid)}


def _as_case(source: Case | Path | str) -> Case:
    cases = [source] if isinstance(source, Case) else find_cases(Path(source))
    if len(cases) != 1:
        raise ScanError(f"{source} holds {len(cases)} scans, not one")
    return cases[0]
