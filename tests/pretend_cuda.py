"""CUDA's rules for devices, on a machine without a GPU.

The arithmetic stays on the CPU. A storage that was sent to "cuda" is remembered, its tensors say that they are there,
and a call that CUDA would refuse raises. So this finds a tensor on the wrong device. It says nothing about kernels,
rounding, memory or speed, and it sees only the thread that entered it.
"""

import os
import weakref
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
GPU = torch.device("cuda", 0)
PROPERTIES_ON_GPU = {"device": GPU, "is_cuda": True, "is_cpu": False}
TRANSFERS = {"to", "cpu", "cuda", "type_as"}
# These take tensors of two devices, and their result stays with the first.
ACROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "reshape_as"}
CpuGenerator = torch.Generator
GPU_STORAGES = weakref.WeakValueDictionary()  # a tensor in a cache stays on the GPU from one test to the next


class PretendGenerator(CpuGenerator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls, "cpu")
        generator.is_on_gpu = torch.device(device).type == "cuda"
        return generator


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


class CudaRules(TorchFunctionMode):
    """Sees every call to torch. `calls_on_gpu` holds the names of those that had a tensor on the GPU."""

    def __init__(self):
        super().__init__()
        self.calls_on_gpu = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name in TRANSFERS:
            return self._transfer(name, *args, **kwargs)
        if name in ACROSS_DEVICES or name == "_parse_to":
            return function(*args, **kwargs)
        given = tensors_in([args, list(kwargs.values())])
        uses_gpu = any(map(self._is_on_gpu, given))
        if kwargs.get("device") is not None:
            return self._create(function, args, kwargs)
        if kwargs.get("generator") is not None:
            self._check_generator(kwargs["generator"], uses_gpu)
        if not uses_gpu:
            return function(*args, **kwargs)
        if name == "__get__" and getattr(function.__self__, "__name__", "") in PROPERTIES_ON_GPU:
            return PROPERTIES_ON_GPU[function.__self__.__name__]
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("__getitem__", "__setitem__"):
            self._check_indexing(*args)
        else:
            self._check_same_device(name, given)
        self.calls_on_gpu.add(name)
        return self._place_on_gpu(function(*args, **kwargs))

    def _is_on_gpu(self, tensor):
        return id(tensor.untyped_storage()) in GPU_STORAGES

    def _place_on_gpu(self, result):
        for tensor in tensors_in(result):
            storage = tensor.untyped_storage()
            GPU_STORAGES[id(storage)] = storage
        return result

    def _check_same_device(self, name, given):
        """A single number on the CPU may take part in anything."""
        if any(tensor.ndim and not self._is_on_gpu(tensor) for tensor in given):
            raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cuda:0 and cpu")

    def _check_indexing(self, tensor, index, value=None):
        """Indices may be on the CPU, and a slice may be filled from either device."""
        indices = tensors_in(index)
        if not self._is_on_gpu(tensor) and any(one.ndim and self._is_on_gpu(one) for one in indices):
            raise RuntimeError("indices should be on the same device as the indexed tensor (cpu)")
        values = [one for one in tensors_in(value) if one.ndim]
        if indices and any(self._is_on_gpu(one) != self._is_on_gpu(tensor) for one in values):
            raise RuntimeError("index_put expected all tensors to be on the same device, but found cuda:0 and cpu")

    def _check_generator(self, generator, uses_gpu):
        if getattr(generator, "is_on_gpu", False) != uses_gpu:
            raise RuntimeError("expected a generator on the same device as the tensor")

    def _create(self, function, args, kwargs):
        to_gpu = torch.device(kwargs["device"]).type == "cuda"
        if kwargs.get("generator") is not None:
            self._check_generator(kwargs["generator"], to_gpu)
        result = function(*args, **kwargs | {"device": CPU})
        if not isinstance(result, torch.Tensor) or self._is_on_gpu(result) == to_gpu:
            return result
        # `as_tensor` shares memory with what it is given, but not across devices.
        copy = result.clone() if function in (torch.as_tensor, torch.asarray) else result
        return self._place_on_gpu(copy) if to_gpu else copy

    def _transfer(self, name, tensor, *args, **kwargs):
        was_on_gpu = self._is_on_gpu(tensor)
        to_gpu = {"cpu": False, "cuda": True}.get(name, was_on_gpu)
        dtype = tensor.dtype
        for value in (*args, *kwargs.values()):
            if isinstance(value, torch.Tensor):
                to_gpu = self._is_on_gpu(value)
                dtype = value.dtype
            elif isinstance(value, str | torch.device):
                to_gpu = torch.device(value).type == "cuda"
            elif isinstance(value, torch.dtype):
                dtype = value
        is_copy = to_gpu != was_on_gpu or kwargs.get("copy", False)
        result = tensor.to(dtype, copy=is_copy, memory_format=kwargs.get("memory_format") or torch.preserve_format)
        return self._place_on_gpu(result) if to_gpu else result


@contextmanager
def pretend_cuda():
    """Within this context the device "cuda" exists. bfloat16 is the CPU's own, and float16 is left out."""
    autocast = torch.autocast
    fork_rng = torch.random.fork_rng

    def autocast_on_cpu(device_type, dtype=None, enabled=True):
        return autocast("cpu", torch.bfloat16, enabled and dtype == torch.bfloat16)

    replacements = {
        "torch.autocast": autocast_on_cpu,
        "torch.Generator": PretendGenerator,
        "torch.random.fork_rng": lambda devices: fork_rng([]),
        "torch.cuda.device": lambda device: nullcontext(),
        "torch.cuda.device_of": lambda tensor: nullcontext(),
        "torch.cuda.is_bf16_supported": lambda including_emulation: True,
    }
    with ExitStack() as stack:
        for target, replacement in replacements.items():
            stack.enter_context(mock.patch(target, replacement))
        # With one core, batches use no other thread and training no loader process.
        stack.enter_context(mock.patch.object(os, "sched_getaffinity", lambda process: {0}, create=True))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        yield stack.enter_context(CudaRules())
