"""The processes that torchrun started, called ranks. Without torchrun there is one."""

import os
from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from typing import TypeVar

import torch
from torch import distributed

PATIENCE = timedelta(days=30)  # a rank may wait for a whole batch; torchrun ends them all when one dies
Value = TypeVar("Value")


def join() -> None:
    """Meet the other ranks, and take this one's GPU. Where there are more ranks than GPUs, they share them in turn."""
    is_started = {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys()
    if is_started and int(os.environ["WORLD_SIZE"]) > 1 and not distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        distributed.init_process_group("gloo", timeout=PATIENCE)


def rank() -> int:
    """Return the number of this process, from 0."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    """Return the number of ranks."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def wait() -> None:
    """Return once every rank has called this."""
    if count() > 1:
        distributed.all_reduce(torch.zeros(1))


def broadcast(value: Value) -> Value:
    """Return the `value` that rank 0 gives, on every rank."""
    values = [value]
    if count() > 1:
        distributed.broadcast_object_list(values, device=torch.device("cpu"))
    return values[0]


@torch.no_grad()
def average(tensors: Sequence[torch.Tensor]) -> None:
    """Replace each tensor by its mean over the ranks, in place and in one message."""
    if count() == 1 or not tensors:
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / count()
    group = _connect_gpus(flat.device)
    if group is None:
        flat = flat.cpu()
    distributed.all_reduce(flat, group=group)
    means = flat.to(tensors[0].device).split([tensor.numel() for tensor in tensors])
    for tensor, mean in zip(tensors, means, strict=True):
        tensor.copy_(mean.view(tensor.shape))


@cache
def _connect_gpus(device: torch.device) -> "distributed.ProcessGroup | None":
    """Return an NCCL group of all ranks if each has a GPU to itself, since NCCL refuses two ranks on one."""
    if device.type != "cuda" or not distributed.is_nccl_available():
        return None
    gpus = [""] * count()
    distributed.all_gather_object(gpus, str(torch.cuda.get_device_properties(device).uuid))
    return distributed.new_group(backend="nccl", timeout=PATIENCE) if len(set(gpus)) == count() else None
