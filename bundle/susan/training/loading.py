"""Make batches ahead of a GPU."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any

import torch
from torch.utils.data import DataLoader

from susan.errors import SusanError, UsageError

MOST_LOADERS = 8
DYING_SECONDS = 5  # a process closes its connections a moment before it ends


@contextmanager
def loaded(dataset: Any, numbers: Iterable[int], device: torch.device, loaders: int | None) -> Iterator[Iterable[Any]]:
    """The batches with those numbers, which are the same with any number of `loaders`.

    By default only a GPU has loader processes: on a CPU they would take the network's cores. They need Linux's fork.
    """
    if loaders is not None and (type(loaders) is not int or loaders < 0):
        raise UsageError(f"--loaders is a whole number from 0; got {loaders!r}")
    if sys.platform != "linux":
        loaders = 0
    elif loaders is None:
        spare = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1
        loaders = min(MOST_LOADERS, spare) if device.type == "cuda" else 0
    if loaders <= 0:
        yield (dataset[number] for number in numbers)
        return
    context = multiprocessing.get_context("fork")
    is_pinned = device.type == "cuda"
    loader = DataLoader(
        dataset, None, sampler=numbers, num_workers=loaders, multiprocessing_context=context, pin_memory=is_pinned
    )
    batches: Any = iter(loader)
    with _without_child_signal():
        try:
            yield _watched(batches)
        finally:
            batches._shutdown_workers()  # or they would live as long as an error's traceback


@contextmanager
def _without_child_signal() -> Iterator[None]:
    """Torch's handler raises wherever the program is when a loader dies, even while an error is being reported."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGCHLD, handler)


def _watched(batches: Any) -> Iterator[Any]:
    """A loader's death shows as one of many errors, depending on the moment."""
    try:
        yield from batches
    except Exception as error:
        if not wait([worker.sentinel for worker in batches._workers], DYING_SECONDS):
            raise
        raise SusanError("a loader process died, most often for lack of memory. The same command resumes") from error
