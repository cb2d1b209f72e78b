"""Segment a volume at a fraction of the cost, by reading only where there is something to find.

Scout slices are read whole. The slices between two scouts are read in the box around what those two found, and the
mirror image is read too only where the network is unsure. Thin slices are sampled, and those between are interpolated.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from susan.io.geometry import box_around
from susan.method.slice_reader import WHOLE, Box, SliceReader

SCOUTS_APART_MM = 14.0  # no bone of a knee fits between two scouts
READ_APART_MM = 1.5
MARGIN = 16  # pixels around what the scouts found
SIDE_MULTIPLE = 32  # the network would pad a box to this anyway
FOUND = 0.7  # below this probability of background, a pixel holds something
UNSURE = 0.05  # the probability that a slice's pixels lack to be certain, over the number that hold something


def segment_with_focus(reader: SliceReader, spacing_mm: float) -> Tensor:
    """Return the class probabilities of a volume whose slices are `spacing_mm` apart, with the slices first.

    A volume is read from the same side as its mirror image would be, so that the two get the same mask.
    """
    count = len(reader.volume)
    is_mirrored = _skewness(reader.volume, 0 if reader.is_sagittal else 2) < 0
    order = range(count)[:: -1 if is_mirrored and reader.is_sagittal else 1]
    stride = max(1, int(READ_APART_MM / spacing_mm + 1e-3))
    sampled = list(dict.fromkeys([*order[::stride], order[-1]]))
    gap = max(1, int(SCOUTS_APART_MM / (stride * spacing_mm) + 1e-3))
    scouts = range(min(gap, len(sampled) - 1) // 2, len(sampled), gap)

    results = torch.empty(0)
    for index, probabilities in reader.read([sampled[place] for place in scouts], WHOLE, is_mirrored):
        results = results if len(results) else _background(count, probabilities.shape)
        results[index] = probabilities
    for before, after in pairwise([-1, *scouts, len(sampled)]):
        beside = [sampled[place] for place in (before, after) if place in scouts]
        if box := _box_around_found(results[beside, 0].amin(0)):
            _read_in_box(reader, sampled[before + 1 : after], box, is_mirrored, results)
    for index in sampled:
        if _is_unsure(results[index]) and (box := _box_around_found(results[index, 0])):
            ((_, other),) = reader.read([index], box, not is_mirrored)
            results[index, :, *box].lerp_(other, 0.5)
    for first, last in pairwise(sorted(sampled)):
        for index in range(first + 1, last):
            torch.lerp(results[first], results[last], (index - first) / (last - first), out=results[index])
    return results


def _skewness(volume: Tensor, axis: int) -> float:
    """Return a number that changes its sign with a mirroring along `axis`, and not with a blank margin."""
    mass = (volume.movedim(axis, 0).mean((1, 2)) - volume.min()).cpu().numpy().astype(float) + 1e-9
    places = np.arange(len(mass))
    return float((places - np.average(places, weights=mass)) ** 3 @ mass)


def _background(count: int, shape: torch.Size) -> Tensor:
    probabilities = torch.zeros(count, *shape)
    probabilities[:, 0] = 1
    return probabilities


def _box_around_found(background: Tensor) -> Box | None:
    """Return the box around all that is not background in a slice, if there is any."""
    found = (background < FOUND).numpy()
    if not found.any():
        return None
    _, *sides = box_around(found[None])
    rows, columns = (_widen(side, size) for side, size in zip(sides, found.shape, strict=True))
    return rows, columns


def _widen(side: slice, size: int) -> slice:
    """Add the margin, and as much more as is free."""
    start = max(side.start - MARGIN, 0)
    stop = min(side.stop + MARGIN, size)
    spare = (start - stop) % SIDE_MULTIPLE
    length = min(stop - start + spare, size)
    start = int(np.clip(start - spare // 2, 0, size - length))
    return slice(start, start + length)


def _read_in_box(reader: SliceReader, indices: list[int], box: Box, is_mirrored: bool, results: Tensor) -> None:
    """Read those slices within `box`, and again whole where what they hold reaches out of it."""
    cut = []
    for index, probabilities in reader.read(indices, box, is_mirrored):
        results[index, :, *box] = probabilities
        if _reaches_out(results[index, 0], box):
            cut.append(index)
    for index, probabilities in reader.read(cut, WHOLE, is_mirrored):
        results[index] = probabilities


def _reaches_out(background: Tensor, box: Box) -> bool:
    for axis, side in enumerate(box):
        edges = [edge for edge in (side.start, side.stop - 1) if 0 < edge < background.shape[axis] - 1]
        if any(background.select(axis, edge).min() < 0.5 for edge in edges):
            return True
    return False


def _is_unsure(probabilities: Tensor) -> bool:
    holds_something = probabilities[0] < FOUND
    lacking = (1 - probabilities.amax(0)) * holds_something
    return bool(lacking.sum() > UNSURE * holds_something.sum())
