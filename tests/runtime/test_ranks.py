"""Which way the ranks send their gradients. Two real ranks on the CPU run in tests/training."""

from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from pretend_cuda import pretend_cuda
from susan.runtime import ranks


@pytest.mark.parametrize(("other_gpu", "expected"), [("this one", (None, "cpu")), ("another", ("nccl", "cuda"))])
def test_only_ranks_with_a_gpu_each_use_nccl(monkeypatch, request, other_gpu, expected):
    sent = []

    def gather(gpus, own):
        gpus[:] = [own, other_gpu]

    def add_the_other_ranks(tensor, group):
        sent.append((group, tensor.device.type))
        tensor += 5

    distributed = mock.Mock(all_gather_object=gather, all_reduce=add_the_other_ranks, get_world_size=lambda: 2)
    distributed.new_group = lambda backend, timeout: backend
    monkeypatch.setattr(ranks, "distributed", distributed)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(uuid="this one"))
    request.addfinalizer(ranks._connect_gpus.cache_clear)
    with pretend_cuda():
        gradients = [torch.full([2], 2.0, device="cuda"), torch.full([1, 1], 4.0, device="cuda")]
        ranks.average(gradients)
    assert sent == [expected] and [gradient.tolist() for gradient in gradients] == [[6, 6], [[7]]]
