"""A moving average of a network's weights."""

from functools import cached_property

from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

WARM_UP_STEPS = 10  # the average is short at first, so that it forgets the initial weights


class ExponentialAverage:
    """Keeps the weights of one network at the moving average of another's.

    Torch's `AveragedModel` would give the weights other names than stored checkpoints have, so only its update is used.
    Both networks must be on their device before the first update.

    Args:
        averaged: A copy of `network`, which holds the average.
        network: The network that is trained.
        decay: The share of the average that an update keeps.
    """

    def __init__(self, averaged: nn.Module, network: nn.Module, decay: float) -> None:
        self.averaged = averaged
        self.network = network
        self.decay = decay

    def update(self, step: int) -> None:
        """Move the average toward the weights and normalisation statistics that training step `step` left."""
        decay = min(self.decay, step / (step + WARM_UP_STEPS))
        get_ema_multi_avg_fn(decay)(*self._tensors, None)

    @cached_property
    def _tensors(self) -> tuple[list[Tensor], list[Tensor]]:
        return _floating_tensors(self.averaged), _floating_tensors(self.network)


def _floating_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
