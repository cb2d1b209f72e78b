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
    """Return the grid that the image was read on, from the entries that MONAI's own reader leaves too."""
    return Grid(tuple(map(int, image.meta["spatial_shape"])), np.asarray(image.meta["original_affine"]))


def as_tensor(array: np.ndarray, grid: Grid, meta: dict[str, Any] | None = None) -> MetaTensor:
    """Return the array with a channel axis in front. The tensor shares its memory where it can."""
    if min(array.strides) < 0 or not array.flags.writeable:
        array = array.copy("K")  # another order of the axes would take seconds on a large scan
    return MetaTensor(torch.from_numpy(array)[None], torch.as_tensor(grid.affine), meta)


def current_grid(image: MetaTensor) -> Grid:
    """Return the grid that the image lies on now."""
    return Grid(tuple(image.shape[1:]), image.affine.numpy())


class LoadScand(Transform):
    """Replaces "image", a case or a path, by its voxels with a channel axis.

    "scan" keeps the volume as read, and "case" its case.

    Raises:
        ScanError: Where the scan cannot be used, or a path does not hold exactly one.
    """

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        case = _as_case(data["image"])
        scan = read_scan(case)
        meta = {"original_affine": scan.grid.affine, "spatial_shape": scan.grid.shape}
        loaded = data | {"image": as_tensor(scan.array, scan.grid, meta), "scan": scan, "case": case}
        if scan.doubts:
            loaded["doubts"] = [*data.get("doubts", []), *scan.doubts]
        return loaded


class LoadLabeld(Transform):
    """Replaces "label", where there is one, by its voxels in the axis order of "image".

    Args:
        classes: The number of classes, with the background.
        label_map: Renumbers the stored labels.
        reader: Reads a label map in place of `read_labels`, so that `classes` and `label_map` are not used.

    Raises:
        ScanError: Where the label map cannot be used, or does not lie on its scan.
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
