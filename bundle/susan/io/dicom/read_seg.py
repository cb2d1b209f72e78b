"""Read a DICOM segmentation as a label map, with pydicom alone."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pydicom

from susan.errors import ScanError
from susan.io.dicom.frames import read_frames
from susan.io.dicom.headers import MAKER
from susan.io.dicom.pixels import stored_pixels
from susan.io.dicom.quiet import quietly
from susan.io.dicom.series import GAP_TOLERANCE, SAME_POSITION_MM, are_in_line, slice_grid
from susan.io.dicom.tags import Tags
from susan.io.geometry import Grid
from susan.io.slicer import segment_fields
from susan.io.volume import Stored


def open_dicom_seg(path: Path) -> list[Stored]:
    """Return its one layer, with the segments described as in a Slicer file. It may lack empty slices at its ends.

    Raises:
        ScanError: Its segments are not binary, or its frames do not stack.
    """
    with quietly():
        data = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        if data.get("SegmentationType") != "BINARY" or not all(map(data.get, ("SegmentSequence", "Rows", "Columns"))):
            raise ScanError("a DICOM segmentation whose segments are not binary; convert it to NIfTI")
        frames = read_frames(path, data, is_compressed=False)
        tags = Tags.of_frames(data)
        numbers = [int(one.number("ReferencedSegmentNumber")) for one in tags]
        stated_mm = abs(tags[0].number("SpacingBetweenSlices")) or tags[0].number("SliceThickness")
        names = {int(item.SegmentNumber): str(item.get("SegmentLabel", "")) for item in data.SegmentSequence}
        fields = segment_fields(names, keeps_numbers=data.get("Manufacturer") == MAKER)
    if not all(frame.is_placed and are_in_line(frame, frames[0]) for frame in frames):
        raise ScanError("a DICOM segmentation whose frames do not stack")
    normal = np.cross(frames[0].cosines[:3], frames[0].cosines[3:])
    depths = np.array([frame.position for frame in frames]) @ normal
    slices, spacing = _slice_indices(depths - depths.min(), stated_mm)
    first = frames[depths.argmin()]
    span = np.subtract(frames[depths.argmax()].position, first.position)
    grid = slice_grid(first, span / slices.max() if slices.any() else normal * spacing, int(slices.max()) + 1)
    grid.check(is_cropped=True)
    return [Stored(grid, partial(_read, path, grid, slices, numbers), fields=fields)]


def _slice_indices(depths: np.ndarray, stated_mm: float) -> tuple[np.ndarray, float]:
    gaps = np.diff(np.sort(depths))
    gaps = gaps[gaps >= SAME_POSITION_MM]
    if not gaps.size:
        return np.zeros(len(depths), int), stated_mm
    spacing = depths.max() / np.rint(gaps / gaps.min()).sum()
    slices = np.rint(depths / spacing).astype(int)
    if np.abs(depths / spacing - slices).max() > 2 * GAP_TOLERANCE:
        raise ScanError("a DICOM segmentation whose frames are unevenly spaced")
    return slices, float(spacing)


def _read(path: Path, grid: Grid, slices: np.ndarray, numbers: Sequence[int]) -> np.ndarray:
    array = np.zeros(grid.shape[::-1], np.uint16)
    for pixels, index, number in zip(stored_pixels(path), slices, numbers, strict=True):
        array[index][pixels > 0] = number
    return array.T
