"""Make batches ahead of a GPU."""

import multiprocessing
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.data import DataLoader

from susan.errors import SusanError, UsageError

MOST_LOADERS = 8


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
    context, is_pinned = multiprocessing.get_context("fork"), device.type == "cuda"
    batches = DataLoader(
        dataset, None, sampler=numbers, num_workers=loaders, multiprocessing_context=context, pin_memory=is_pinned
    )
    try:
        yield (batch for batch in batches)
    except (RuntimeError, ConnectionError, EOFError) as error:
        if isinstance(error, RuntimeError) and "DataLoader worker" not in str(error):
            raise
        raise SusanError("a loader process died, most often for lack of memory. The same command resumes") from error
