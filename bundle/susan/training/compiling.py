"""Compile the networks that a run trains."""

import torch
from torch import nn

from susan.networks.rnet import RNet


def compile_networks(method: nn.Module) -> None:
    """Compile the R-Nets of `method` that learn, in place and with their weights' names unchanged.

    Copy a network before this: a later copy would still run the original.
    """
    for network in method.modules():
        if isinstance(network, RNet) and any(one.requires_grad for one in network.parameters()):
            network.extract_features = torch.compile(network.extract_features, dynamic=False)  # type: ignore[method-assign]
