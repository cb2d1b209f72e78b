"""Make batches ahead of a GPU, in loader processes."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from susan.errors import SusanError, UsageError
from susan.runtime.torch_internals import stop_loader_processes
from susan.training.batches import Batches, Tensors

MOST_LOADERS = 8
DYING_SECONDS = 5  # a process closes its connections a moment before it ends
SentBatch = dict[str, Tensor | np.ndarray]


class BatchSender:
    """Puts a loader's batches into shared memory. Once that is full, they go through a pipe as arrays.

    Docker has only 64 MB of it. Left to itself, torch asks for the memory in a thread that drops the batch when there
    is none, and the trainer waits for ever.
    """

    def __init__(self) -> None:
        self.has_shared_memory = True

    def __call__(self, batch: Tensors) -> SentBatch:
        if self.has_shared_memory:
            try:
                return {key: tensor.share_memory_() for key, tensor in batch.items()}
            except RuntimeError:
                self.has_shared_memory = False  # for good, since every failure leaves a file open
        return {key: tensor.numpy() for key, tensor in batch.items()}


@contextmanager
def load_batches(
    dataset: Batches, numbers: Iterable[int], device: torch.device, loaders: int | None
) -> Iterator[Iterator[Tensors]]:
    """Give the batches with those numbers, which are the same with any number of loader processes.

    Args:
        dataset: Makes a batch from its number.
        numbers: The batches to make, in order.
        device: Where the batches will be used.
        loaders: The number of processes. With None only a GPU has any, since on a CPU they would take the network's
            cores. They need Linux's fork, so other systems have none.

    Raises:
        UsageError: `loaders` is not a whole number from 0.
        SusanError: A loader process died.
    """
    loaders = _count_loaders(loaders, device)
    if not loaders:
        yield (dataset[number] for number in numbers)
        return
    loader: DataLoader = DataLoader(
        dataset,  # type: ignore[arg-type]
        batch_size=None,
        sampler=numbers,
        num_workers=loaders,
        collate_fn=BatchSender(),  # type: ignore[arg-type]
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork",
    )
    others = set(multiprocessing.active_children())
    batches = iter(loader)
    processes = set(multiprocessing.active_children()) - others
    with _ignore_child_signal():
        try:
            yield _receive(batches, processes)
        finally:
            stop_loader_processes(batches)


def _count_loaders(wanted: int | None, device: torch.device) -> int:
    if wanted is not None and (type(wanted) is not int or wanted < 0):
        raise UsageError(f"--loaders is a whole number from 0; got {wanted!r}")
    if sys.platform != "linux":
        return 0
    if wanted is not None:
        return wanted
    own_cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(0, min(MOST_LOADERS, own_cores - 1)) if device.type == "cuda" else 0


def _receive(batches: Iterator[SentBatch], processes: Iterable[BaseProcess]) -> Iterator[Tensors]:
    """Yield the batches as tensors. A loader's death shows as one of many errors, so any error prompts a look."""
    try:
        for batch in batches:
            yield {key: torch.as_tensor(value) for key, value in batch.items()}
    except Exception as error:
        if not wait([process.sentinel for process in processes], DYING_SECONDS):
            raise
        raise SusanError("a loader process died, most often for lack of memory. The same command resumes") from error


@contextmanager
def _ignore_child_signal() -> Iterator[None]:
    """Suspend torch's handler, which raises wherever the program is when a loader dies, even in reporting an error."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGCHLD, handler)
