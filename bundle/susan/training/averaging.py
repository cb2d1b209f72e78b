"""A moving average of a network's weights."""

from functools import cached_property

import torch
from torch import nn


class Follower:
    """Both networks must be on their device before the first step."""

    def __init__(self, averaged: nn.Module, network: nn.Module, decay: float) -> None:
        self.networks = (averaged, network)
        self.decay = decay

    @torch.no_grad()
    def follow(self, step: int) -> None:
        decay = min(self.decay, step / (step + 10))  # short at first, to forget the initial weights
        torch._foreach_lerp_(self._tensors[0], self._tensors[1], 1 - decay)

    @cached_property
    def _tensors(self) -> list[list[torch.Tensor]]:
        return [
            [one for one in (*own.parameters(), *own.buffers()) if one.is_floating_point()] for own in self.networks
        ]
