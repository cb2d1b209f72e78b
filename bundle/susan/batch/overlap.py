"""Work on several cases at once, so that reading, the network and writing overlap."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from susan.io.geometry import Grid

MOST_WORKERS = 4  # more would wait for Python's lock
AHEAD = 4  # cases a worker, so that a slow one holds up no other
ROOM_BYTES = 2e9  # for the cases at work: two 3D scans of a knee
VOXEL_BYTES, SLICE_MM2_BYTES = 12, 170  # what a case takes, by its voxels and by the area of its slices
Result = TypeVar("Result")


class MemoryBudget:
    """Keeps the memory of the cases at work within bounds. One that needs more than there is works alone."""

    def __init__(self) -> None:
        self._taken = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def taken_by(self, grid: Grid) -> Iterator[None]:
        pixel_mm2 = np.delete(grid.spacing, grid.slice_axis).prod()
        need = int(np.prod(grid.shape, dtype=float) * (VOXEL_BYTES + SLICE_MM2_BYTES * pixel_mm2))
        with self._changed:
            self._changed.wait_for(lambda: not self._taken or self._taken + need <= ROOM_BYTES)
            self._taken += need
        try:
            yield
        finally:
            with self._changed:
                self._taken -= need
                self._changed.notify_all()


def in_order(
    work: Callable[[int], Result], items: Sequence[int], most: int | None = None
) -> Generator[Result, None, None]:
    """The workers share torch's threads among them."""
    threads = torch.get_num_threads()
    workers = min(most or MOST_WORKERS, threads, len(items))
    if workers <= 1:
        with threadpool_limits(1, "blas"):  # numpy's threads would spin beside torch's
            yield from map(work, items)
        return
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
    pending: deque[Future[Result]] = deque()
    try:
        with threadpool_limits(1, "blas"):
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) >= AHEAD * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
