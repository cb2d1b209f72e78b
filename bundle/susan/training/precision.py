"""The number format that a run trains in."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch.backends import cudnn

from susan.errors import UsageError
from susan.runtime.torch_internals import cpu_has_bfloat16


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Return whether `precision` means bfloat16 on `device`. "auto" does where the device has instructions for it.

    Raises:
        UsageError: `precision` is not "auto", "float32" or "bfloat16".
    """
    if precision not in ("auto", "float32", "bfloat16"):
        raise UsageError(f"precision is auto, float32 or bfloat16; got {precision!r}")
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and cpu_has_bfloat16()


def tune_convolutions(device: torch.device, bfloat16: bool) -> AbstractContextManager[None]:
    """Within this context cuDNN picks its fastest kernels, and does not round a float32 run's convolutions to TF32."""
    if device.type != "cuda":
        return nullcontext()
    return cudnn.flags(enabled=cudnn.enabled, benchmark=True, deterministic=cudnn.deterministic, allow_tf32=bfloat16)
