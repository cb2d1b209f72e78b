"""Turn the frames of one series into volumes, or say why they are none.

ITK's series reader merges echoes and smooths over gaps without a word, so geometry comes from the headers here.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from susan.errors import ScanError
from susan.io.content import Content
from susan.io.dicom.frames import REPEAT_TAGS, Frame
from susan.io.dicom.pixels import read_slices
from susan.io.geometry import LPS_TO_RAS, MIN_SLICES, Grid, check_volume_count
from susan.io.volume import Stored

SAME_COSINE = 0.002  # headers round cosines to as few as three decimals
SAME_POSITION_MM = 0.02
SAME_LINE_MM = 1.0
GAP_TOLERANCE = 0.1  # of the slice spacing: more than rounding, far less than a missing slice


def open_series(frames: Sequence[Frame]) -> list[Stored]:
    """Return the volumes of a series: magnitude images first and maps last, and each kind by echo time.

    Raises:
        ScanError: The slices do not stack.
    """
    _check_one_plane(frames)
    if not _places(frames).any():
        found = "a single slice" if len(frames) == 1 else f"not a volume: all {len(frames)} images lie at one position"
        raise ScanError(f"{found}; a volume needs at least {MIN_SLICES} slices, so give the series' whole folder")
    volumes = []
    for kind in _split(_with_untimed_as_map(frames), lambda frame: (frame.content, _distinct_component(frame))):
        for echo in _split(kind, lambda frame: round(frame.echo_ms, 1)):
            for repeat, stack in _repeats(echo):
                time = f"TE {stack[0].echo_ms:g} ms" if stack[0].echo_ms else ""
                volumes.append(_stack(stack, " ".join(filter(None, [time, stack[0].component, repeat]))))
    check_volume_count(len(volumes))
    acquired = [volume for volume in volumes if volume.content is not Content.MAP]
    if len({volume.grid.shape for volume in acquired}) > 1:
        counts = ", ".join(f"{volume.description} has {volume.grid.shape[2]}" for volume in acquired)
        raise ScanError(f"slices are missing: {counts}")
    return volumes


def can_stack(frames: Sequence[Frame]) -> bool:
    """Return whether `frames` make one or more sound volumes."""
    try:
        return bool(frames and open_series(frames))
    except ScanError:
        return False


def are_in_line(first: Frame, second: Frame) -> bool:
    """Return whether two slices could belong to one volume: alike, parallel, and one behind the other."""
    offset = np.reshape(first.cosines, (2, 3)) @ np.subtract(first.position, second.position)
    return bool(
        first.size == second.size
        and np.abs(np.subtract(first.pixel_mm, second.pixel_mm)).max() < 1e-3
        and np.abs(np.subtract(first.cosines, second.cosines)).max() < 2 * SAME_COSINE
        and np.abs(offset).max() < SAME_LINE_MM
    )


def _distinct_component(frame: Frame) -> str:
    return "" if frame.content is Content.MAGNITUDE else frame.component


def _with_untimed_as_map(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Among the original images of several echoes, a derived one, or one with no echo time, was fitted to them."""

    def is_echo(frame: Frame) -> bool:
        return frame.echo_ms > 0 and frame.image_type[:1] != ("DERIVED",)

    echoes = [frame for frame in frames if frame.content is Content.MAGNITUDE and is_echo(frame)]
    others = [frame for frame in frames if frame.content is Content.MAGNITUDE and not is_echo(frame)]
    if len({frame.echo_ms for frame in echoes}) < 2 or len({frame.echo_ms for frame in others}) != 1:
        return frames
    maps = [replace(frame, content=Content.MAP, component="derived map") for frame in others]
    return [*echoes, *maps, *(frame for frame in frames if frame.content is not Content.MAGNITUDE)]


def _split(frames: Iterable[Frame], key: Callable[[Frame], Any]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return [groups[value] for value in sorted(groups)]


def _places(frames: Sequence[Frame]) -> np.ndarray:
    """Return for each frame which of the slice positions it has, counted along the normal."""
    depths = _depths(frames)
    order = np.argsort(depths)
    places = np.zeros(len(frames), int)
    places[order[1:]] = np.cumsum(np.diff(depths[order]) >= SAME_POSITION_MM)
    return places


def _repeats(frames: list[Frame]) -> list[tuple[str, list[Frame]]]:
    """Split into parts that cover every position once: by the first tag that does so, or else by their order."""
    places = _places(frames)
    counts = np.bincount(places)
    if np.median(counts) < 2:
        return [("", frames)]
    if counts.min() < counts.max():
        usual = int(np.percentile(counts, 50, method="higher"))
        odd = int(np.abs(counts - usual).argmax())
        raise ScanError(
            f"a slice is {'missing' if counts[odd] < usual else 'doubled'} at "
            f"{_where(frames[int(np.argmax(places == odd))].position)}: "
            f"it has {counts[odd]} images, where the other positions have {usual}"
        )

    def are_volumes(parts: Sequence[Sequence[Frame]]) -> bool:
        return all(len(part) == len(counts) == _places(part).max() + 1 for part in parts)

    for index, word in enumerate(REPEAT_TAGS.values()):
        parts = _split(frames, partial(lambda at, frame: frame.repeats[at], index))
        if are_volumes(parts):
            return [(f"{word} {part[0].repeats[index]:g}", part) for part in parts]
    if are_volumes(parts := _split(frames, lambda frame: frame.image_type)):
        shared = set.intersection(*(set(part[0].image_type) for part in parts))
        return [(" ".join(word for word in part[0].image_type if word not in shared).lower(), part) for part in parts]
    for ordered in _orders(frames):
        blocks = [ordered[start : start + len(counts)] for start in range(0, len(ordered), len(counts))]
        turns = [ordered[start :: counts[0]] for start in range(counts[0])]
        for parts in (blocks, turns):
            if are_volumes(parts):
                return [(f"repeat {number}", part) for number, part in enumerate(parts, 1)]
    raise ScanError(
        f"it has {counts[0]} images at each position, and neither their tags nor their order tell them apart"
    )


def _orders(frames: list[Frame]) -> list[list[Frame]]:
    """Return the frames by instance number, where no two files share one, and by file name."""

    def file_order(frame: Frame) -> tuple[str, int]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(frame.path)), frame.index

    by_name = sorted(frames, key=file_order)
    are_numbered = len({frame.instance for frame in frames}) == len({frame.path for frame in frames})
    return [sorted(by_name, key=lambda frame: frame.instance), by_name] if are_numbered else [by_name]


def _depths(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([frame.position for frame in frames]) @ np.cross(frames[0].cosines[:3], frames[0].cosines[3:])


def _where(position: Sequence[float] | np.ndarray) -> str:
    return "position ({:.1f}, {:.1f}, {:.1f}) mm".format(*position)


def _check_one_plane(frames: Sequence[Frame]) -> None:
    cosines = np.array([frame.cosines for frame in frames])
    sizes = np.array([(*frame.size, *frame.pixel_mm) for frame in frames])
    is_turned = np.abs(cosines - np.median(cosines, axis=0)).max(1) > SAME_COSINE
    if is_turned.any():
        raise ScanError(
            f"the slice at {_where(frames[is_turned.argmax()].position)} lies in another plane than the rest"
        )
    is_alike = np.isclose(sizes, np.median(sizes, axis=0), rtol=1e-3).all(1)
    if not is_alike.all():
        raise ScanError(f"the slice at {_where(frames[is_alike.argmin()].position)} has another size than the rest")


def _stack(frames: list[Frame], description: str) -> Stored:
    depths = _depths(frames)
    frames = [frames[index] for index in np.argsort(depths)]
    first = frames[0]
    if len(frames) < MIN_SLICES:
        which = f" at {description}" if description else ""
        raise ScanError(f"only {len(frames)} slices{which}; a volume needs at least {MIN_SLICES} slices")
    positions = np.array([frame.position for frame in frames])
    _check_even(positions, np.diff(np.sort(depths)))
    grid = slice_grid(first, (positions[-1] - positions[0]) / (len(frames) - 1), len(frames))
    grid.check()
    return Stored(
        grid,
        partial(read_slices, frames),
        description,
        frames=frames,
        content=first.content,
        echo_ms=first.echo_ms,
        is_gradient_echo=first.is_gradient_echo,
        unit=first.scale.unit,
    )


def slice_grid(first: Frame, step: np.ndarray, count: int) -> Grid:
    """Return the grid of `count` slices that start with `first` and lie `step` apart."""
    affine = np.eye(4)
    across, down = np.reshape(first.cosines, (2, 3))
    affine[:3] = np.column_stack([across * first.pixel_mm[1], down * first.pixel_mm[0], step, first.position])
    return Grid((first.size[1], first.size[0], count), LPS_TO_RAS @ affine)


def _check_even(positions: np.ndarray, gaps: np.ndarray) -> None:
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
    strays = np.linalg.norm(positions - np.linspace(positions[0], positions[-1], len(positions)), axis=1)
    if strays.max() > 2 * GAP_TOLERANCE * usual + SAME_POSITION_MM:
        raise ScanError(f"the slice at {_where(positions[strays.argmax()])} is {strays.max():.1f} mm out of line")
