"""The private calls of torch that SUSAN makes. Their test shows when a release of torch has changed one."""

from collections.abc import Iterator
from typing import Any

import torch


def cpu_has_bfloat16() -> bool:
    """Return whether the processor has instructions for bfloat16. Only the newest torch has a public call."""
    return torch.cpu._is_avx512_bf16_supported()


def stop_loader_processes(batches: Iterator[Any]) -> None:
    """End the processes behind a `DataLoader`'s iterator, which would else live as long as an error's traceback."""
    batches._shutdown_workers()  # type: ignore[attr-defined]
