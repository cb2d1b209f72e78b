"""The processes that torchrun started. Without it, there is one."""

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

PATIENCE = timedelta(days=30)  # a rank may wait for a whole batch; torchrun ends them all when one dies


def join() -> None:
    """Meet the other ranks, and take this one's GPU."""
    is_started = {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys()
    if is_started and int(os.environ["WORLD_SIZE"]) > 1 and not distributed.is_initialized():
        if has_cuda := torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        backend = "cpu:gloo,cuda:nccl" if has_cuda and distributed.is_nccl_available() else "gloo"
        distributed.init_process_group(backend, timeout=PATIENCE)


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def wait() -> None:
    if count() > 1:
        distributed.all_reduce(torch.zeros(1))


def of_first(value: Any) -> Any:
    """What rank 0 gives."""
    values = [value]
    if count() > 1:
        distributed.broadcast_object_list(values, device=torch.device("cpu"))
    return values[0]


@torch.no_grad()
def average(tensors: Sequence[torch.Tensor]) -> None:
    """In place, and in one message."""
    if count() > 1 and tensors:
        flat = torch.cat([one.flatten() for one in tensors]) / count()
        distributed.all_reduce(flat)
        for one, mean in zip(tensors, flat.split([one.numel() for one in tensors]), strict=True):
            one.copy_(mean.view(one.shape))
