"""A scan and its mask as the report shows them: in 8 bits, in slice order, and with the places worth looking at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from susan.doubts import Doubt
from susan.io.geometry import PLANES, VIEWS, Grid, box_around
from susan.io.volume import Volume

JOINT_TISSUES = ("cartilage", "meniscus")  # where labels have these words in their names, the close-up is of them
MARGIN_MM = 6.0
SAMPLE = 200_000  # voxels, from which grey levels are chosen
STORED_PERCENTILES = (0.1, 99.95)  # of the scan, which become 0 and 255
WINDOW_PERCENTILES = (1.0, 99.5)  # of the close-up, which are shown as black and white
SIDE_LETTERS = ("LR", "PA", "IS")  # the negative and the positive end of each world axis
# A line of one pixel must show on black cortex and on white fat alike, which the paler colours of filled labels do not.
OUTLINE_COLOURS = (
    (255, 190, 0),
    (255, 30, 130),
    (0, 205, 110),
    (0, 165, 255),
    (175, 120, 255),
    (255, 110, 0),
    (0, 235, 235),
    (190, 255, 60),
)

Box = tuple[slice, ...]
Voxel = tuple[int, ...]


@dataclass(frozen=True)
class View:
    """One way to cut the scene into slices.

    Args:
        plane: The plane by the scan's header.
        name: What the user reads for it, which is no plane where the scan does not say how it lies.
        axes: The axes of the scene that run through the slices, down the rows and along the columns.
        flips: Whether each of those three is shown in reverse.
        sides: For each of the three, the letters of the patient's sides at its start and its end. They are empty
            where the scan does not say how it lies.
    """

    plane: str
    name: str
    axes: tuple[int, ...]
    flips: tuple[bool, ...]
    sides: tuple[str, ...]

    def arrange(self, array: np.ndarray) -> np.ndarray:
        """Return an array of the scene as (slice, row, column) of this view."""
        return np.flip(array.transpose(self.axes), tuple(np.flatnonzero(self.flips)))


@dataclass(frozen=True)
class Spot:
    """Where a doubt can be seen."""

    text: str
    voxel: Voxel
    is_exact: bool  # whether the doubt names this place, and not just a whole structure


class Scene:
    """What the overview and the slice viewer both draw from. The first of its `views` is the scan's own plane."""

    def __init__(self, scan: Volume, mask: Volume, labels: Sequence[str], doubts: Sequence[Doubt]) -> None:
        self.grid = scan.grid.sliced()
        self.names = list(labels)
        self.grey = _to_bytes(scan.in_slice_order())
        self.labels = np.ascontiguousarray(Volume(mask.on(scan.grid), scan.grid).in_slice_order(), np.uint8)
        self.views = _views(self.grid, scan.is_posed)
        self.is_joint_label = self._find_joint_labels()
        self.joint = self.is_joint_label[self.labels]
        self.close_up = self._widen(box_around(self.joint)) if self.joint.any() else self._whole()
        self.window = _percentiles(self.grey[self.close_up], WINDOW_PERCENTILES)
        self.spots = [Spot(doubt.text, voxel, bool(doubt.place)) for doubt in doubts if (voxel := self._locate(doubt))]
        self.start = self.spots[0].voxel if self.spots else self._middle_of(self.joint)

    def _find_joint_labels(self) -> np.ndarray:
        """Return whether each value is cartilage or a meniscus. In a mask with neither, every label counts."""
        is_joint_label = np.zeros(256, bool)
        for label, name in enumerate(self.names, 1):
            is_joint_label[label] = any(word in name.lower() for word in JOINT_TISSUES)
        return is_joint_label if is_joint_label[self.labels].any() else np.arange(256) > 0

    def _whole(self) -> Box:
        return tuple(slice(0, size) for size in self.grid.shape)

    def _widen(self, box: Box) -> Box:
        margins = np.ceil(MARGIN_MM / self.grid.spacing)
        return tuple(
            slice(int(max(span.start - margin, 0)), int(min(span.stop + margin, size)))
            for span, margin, size in zip(box, margins, self.grid.shape, strict=True)
        )

    def _locate(self, doubt: Doubt) -> Voxel | None:
        if doubt.place:
            voxel = np.rint(apply_affine(np.linalg.inv(self.grid.affine), doubt.place))
            return tuple(voxel.clip(0, np.subtract(self.grid.shape, 1)).astype(int).tolist())
        if doubt.region in self.names:
            region = self.labels == self.names.index(doubt.region) + 1
            if region.any():
                return self._middle_of(region)
        return None

    def _middle_of(self, region: np.ndarray) -> Voxel:
        """Return the centre of the region in the slice that holds most of it."""
        areas = [np.count_nonzero(one) for one in region]
        if not any(areas):
            return tuple(size // 2 for size in self.grid.shape)
        fullest = int(np.argmax(areas))
        row, column = np.argwhere(region[fullest]).mean(0)
        return fullest, round(row), round(column)


def outline_colour(label: int) -> tuple[int, int, int]:
    """Return the red, green and blue in which a label is outlined."""
    return OUTLINE_COLOURS[(label - 1) % len(OUTLINE_COLOURS)]


def _views(grid: Grid, is_posed: bool) -> list[View]:
    planes = [grid.plane, *(plane for plane in PLANES if plane != grid.plane)]
    unposed_names = ("slices", "first cross-cut", "second cross-cut")
    views = []
    for plane, unposed_name in zip(planes, unposed_names, strict=True):
        order = grid.slice_order(plane)
        axes = np.argsort(order[:, 0])
        flips = order[axes, 1] < 0
        name = plane if is_posed else unposed_name
        sides = tuple(_side_letters(direction) if is_posed else "" for direction in VIEWS[PLANES.index(plane)])
        views.append(View(plane, name, tuple(axes.tolist()), tuple(flips.tolist()), sides))
    return views


def _side_letters(direction: np.ndarray) -> str:
    """Return the letters of the side that a world direction comes from, and of the side that it goes to."""
    axis = np.abs(direction).argmax()
    return SIDE_LETTERS[axis][:: int(direction[axis])]


def _percentiles(array: np.ndarray, percents: tuple[float, float]) -> tuple[float, float]:
    """Return two percentiles of a sample of the array. The second is always above the first."""
    step = max(round((array.size / SAMPLE) ** 0.5), 1)
    low, high = np.percentile(array[:, ::step, ::step], percents).tolist()
    return low, (high if high > low else low + 1)


def _to_bytes(scan: np.ndarray) -> np.ndarray:
    low, high = _percentiles(scan, STORED_PERCENTILES)
    grey = np.subtract(scan, low, dtype=np.float32)
    grey *= 255 / (high - low)
    grey += 0.5
    return np.ascontiguousarray(grey.clip(0, 255, out=grey).astype(np.uint8))
