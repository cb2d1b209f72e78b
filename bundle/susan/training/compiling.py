"""Compile the networks that a run trains."""

import torch
from torch import nn

from susan.networks.rnet import RNet


def compile_networks(method: nn.Module) -> None:
    """In place, and with their weights' names unchanged. A later copy of one would still run the original."""
    for network in method.modules():
        if isinstance(network, RNet) and any(one.requires_grad for one in network.parameters()):
            network._features = torch.compile(network._features, dynamic=False)  # type: ignore[method-assign]
