"""Work on several cases at once, so that reading, the network and writing overlap."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import numpy as np
import torch

from susan.io.geometry import Grid
from susan.workers import MOST_WORKERS, in_order

BUDGET_BYTES = 2e9  # for the cases at work: two 3D scans of a knee
VOXEL_BYTES = 12  # what a case takes for each voxel
SLICE_MM2_BYTES = 170  # and for each square millimetre of its slices
Result = TypeVar("Result")


class MemoryBudget:
    """Keeps the memory of the cases at work within bounds. One that needs more than there is works alone."""

    def __init__(self) -> None:
        self._taken = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def taken_by(self, grid: Grid) -> Iterator[None]:
        """Wait until there is memory for a scan on `grid`, and hold it meanwhile."""
        pixel_mm2 = np.delete(grid.spacing, grid.slice_axis).prod()
        need = int(np.prod(grid.shape, dtype=float) * (VOXEL_BYTES + SLICE_MM2_BYTES * pixel_mm2))
        with self._changed:
            self._changed.wait_for(lambda: not self._taken or self._taken + need <= BUDGET_BYTES)
            self._taken += need
        try:
            yield
        finally:
            with self._changed:
                self._taken -= need
                self._changed.notify_all()


def share_threads(
    work: Callable[[int], Result], items: Sequence[int], most: int | None = None
) -> Generator[Result, None, None]:
    """Yield the result of each item in turn, from up to `most` workers that share torch's threads among them."""
    threads = torch.get_num_threads()
    workers = max(1, min(most or MOST_WORKERS, threads, len(items)))
    try:
        yield from in_order(work, items, workers, partial(torch.set_num_threads, threads // workers))
    finally:
        torch.set_num_threads(threads)
