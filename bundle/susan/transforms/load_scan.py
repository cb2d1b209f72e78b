"""Read a scan, and its label map, into the data dictionary."""

from collections.abc import Callable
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
from susan.io.labels import lay_labels, read_labels
from susan.io.read import read_scan
from susan.io.volume import Volume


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
    """Replaces "image", a case or a path, by its voxels with a channel axis.

    "scan" keeps the volume as read, and "case" its case.
    """

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        case = _as_case(data["image"])
        scan = read_scan(case)
        meta = {"original_affine": scan.grid.affine, "spatial_shape": scan.grid.shape}
        loaded = data | {"image": as_tensor(scan.array, scan.grid, meta), "scan": scan, "case": case}
        return loaded | {"doubts": [*data.get("doubts", []), *scan.doubts]} if scan.doubts else loaded


class LoadLabeld(Transform):
    """Replaces "label", where there is one, by its voxels in the axis order of "image".

    A `reader` takes the place of `read_labels` with `classes` and `label_map`.
    """

    def __init__(
        self, classes: int, label_map: dict[int, int] | None = None, reader: Callable[[Case], Volume] | None = None
    ) -> None:
        self.classes = classes
        self.label_map = label_map
        self.reader = reader

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "label" not in data:
            return data
        grid = current_grid(data["image"])
        case = _as_case(data["label"])
        labels = self.reader(case) if self.reader else read_labels(case, self.classes - 1, self.label_map)
        if scan := data.get("scan"):
            labels = scan.with_array(lay_labels(labels, scan))
        return data | {"label": as_tensor(labels.on(grid), grid)}


def _as_case(source: Case | Path | str) -> Case:
    cases = [source] if isinstance(source, Case) else find_cases(Path(source))
    cases = [case for case in cases if not case.skipped] or cases
    if len(cases) != 1:
        raise ScanError(f"{source} holds {len(cases)} scans, not one")
    return cases[0]
