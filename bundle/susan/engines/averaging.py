"""A moving average of a network's weights."""

import torch
from torch import nn


@torch.no_grad()
def follow(averaged: nn.Module, network: nn.Module, decay: float, step: int) -> None:
    decay = min(decay, step / (step + 10))  # short at first, to forget the initial weights
    means, values = (_floats(one) for one in (averaged, network))
    torch._foreach_lerp_(means, values, 1 - decay)


def _floats(network: nn.Module) -> list[torch.Tensor]:
    return [one for one in (*network.parameters(), *network.buffers()) if one.is_floating_point()]
