"""Turn the frames of one series into volumes, or say why they are none.

ITK's series reader merges echoes and smooths over gaps without a word, so geometry comes from the headers here and
ITK only decodes pixels.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from susan.errors import ScanError
from susan.io.dicom.headers import REPEAT_TAGS, Frame
from susan.io.geometry import LPS_TO_RAS, MIN_SLICES, Grid
from susan.io.volume import Stored

SAME_COSINE = 0.002  # headers round cosines to as few as three decimals
SAME_POSITION_MM = 0.02
GAP_TOLERANCE = 0.1  # of the slice spacing: more than rounding, far less than a missing slice


def open_series(frames: Sequence[Frame]) -> list[Stored]:
    """The volumes of a series: magnitude images first, then by echo time."""
    _check_one_plane(frames)
    depths = [_depth(frame, frames[0]) for frame in frames]
    if np.ptp(depths) < SAME_POSITION_MM:
        found = "a single slice" if len(frames) == 1 else f"not a volume: all {len(frames)} images lie at one position"
        raise ScanError(f"{found}; a volume needs at least {MIN_SLICES} slices, so give the series' whole folder")
    volumes = []
    for kind in _split(frames, lambda frame: (frame.component not in ("", "magnitude"), frame.component)):
        for echo in _split(kind, lambda frame: round(frame.echo_ms, 1)):
            for repeat, stack in _repeats(echo):
                words = [f"TE {stack[0].echo_ms:g} ms", stack[0].component, repeat]
                volumes.append(_stack(stack, " ".join(filter(None, words))))
    if len({volume.grid.shape for volume in volumes}) > 1:
        counts = ", ".join(f"{volume.description} has {volume.grid.shape[2]}" for volume in volumes)
        raise ScanError(f"slices are missing: {counts}")
    return volumes


def _split(frames: Sequence[Frame], key: Callable[[Frame], Any]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return [groups[value] for value in sorted(groups)]


def _repeats(frames: list[Frame]) -> list[tuple[str, list[Frame]]]:
    """Split by the first tag under which each part covers every position once."""
    positions = len({frame.position for frame in frames})
    for index, word in enumerate(REPEAT_TAGS.values()):
        parts = _split(frames, partial(lambda at, frame: frame.repeats[at], index))
        if len(parts) > 1 and all(len(part) == len({f.position for f in part}) == positions for part in parts):
            return [(f"{word} {part[0].repeats[index]:g}", part) for part in parts]
    return [("", frames)]


def _depth(frame: Frame, reference: Frame) -> float:
    return float(np.cross(reference.cosines[:3], reference.cosines[3:]) @ frame.position)


def _where(position: Sequence[float] | np.ndarray) -> str:
    return "position ({:.1f}, {:.1f}, {:.1f}) mm".format(*position)


def _check_one_plane(frames: Sequence[Frame]) -> None:
    cosines = np.median([frame.cosines for frame in frames], axis=0)
    size = np.median([(*frame.size, *frame.pixel_mm) for frame in frames], axis=0)
    for frame in frames:
        if np.abs(cosines - frame.cosines).max() > SAME_COSINE:
            raise ScanError(f"the slice at {_where(frame.position)} lies in another plane than the rest")
        if not np.allclose(size, (*frame.size, *frame.pixel_mm), rtol=1e-3):
            raise ScanError(f"the slice at {_where(frame.position)} has another size than the rest")


def _stack(frames: list[Frame], description: str) -> Stored:
    frames = sorted(frames, key=partial(_depth, reference=frames[0]))
    first = frames[0]
    if len(frames) < MIN_SLICES:
        raise ScanError(f"only {len(frames)} slices at {description}; a volume needs at least {MIN_SLICES} slices")
    positions = np.array([frame.position for frame in frames])
    gaps = np.diff([_depth(frame, first) for frame in frames])
    if gaps.min() < SAME_POSITION_MM:
        raise ScanError(f"a slice is doubled: two lie at {_where(positions[gaps.argmin()])}")
    usual = np.percentile(gaps, 50, method="lower")
    worst = int(np.abs(gaps - usual).argmax())
    if abs(gaps[worst] - usual) > GAP_TOLERANCE * usual + SAME_POSITION_MM:
        start, end = positions[worst : worst + 2]
        cause = f"a slice is missing at {_where(start + (end - start) * usual / gaps[worst])}"
        raise ScanError(
            f"uneven slice spacing: {cause if gaps[worst] > 1.5 * usual else f'after {_where(start)}'}, where the gap "
            f"is {gaps[worst]:.2f} mm instead of {usual:.2f} mm"
        )
    step = (positions[-1] - positions[0]) / (len(frames) - 1)
    strays = np.linalg.norm(positions - np.linspace(positions[0], positions[-1], len(frames)), axis=1)
    if strays.max() > 2 * GAP_TOLERANCE * usual + SAME_POSITION_MM:
        raise ScanError(f"the slice at {_where(positions[strays.argmax()])} is {strays.max():.1f} mm out of line")
    affine = np.eye(4)
    across, down = np.reshape(first.cosines, (2, 3))
    affine[:3] = np.column_stack([across * first.pixel_mm[1], down * first.pixel_mm[0], step, first.position])
    grid = Grid((first.size[1], first.size[0], len(frames)), LPS_TO_RAS @ affine)
    grid.check()
    return Stored(grid, partial(_read, frames), description, frames=frames)


def _read(frames: list[Frame]) -> np.ndarray:
    from susan.io.itk import dicom_pixels

    array = np.empty((len(frames), *frames[0].size), np.float32)
    path = None
    for index, frame in enumerate(frames):
        if frame.path != path:
            path = frame.path
            pixels = dicom_pixels(frame.path)
        array[index] = pixels[frame.index]
        if frame.rescale != frame.first_rescale:
            stored = (array[index] - frame.first_rescale[1]) / frame.first_rescale[0]
            array[index] = stored * frame.rescale[0] + frame.rescale[1]
    return array.T
