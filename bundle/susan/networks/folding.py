"""A network as it runs fastest at inference."""

import copy
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def folded(network: nn.Module) -> nn.Module:
    """A copy in channels-last layout, with each batch normalisation folded into the convolution before it."""
    network = copy.deepcopy(network)
    for block in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index, (first, norm) in enumerate(list(pairwise(block))):
            if isinstance(first, nn.Conv2d | nn.ConvTranspose2d) and type(norm) is nn.BatchNorm2d and not norm.training:
                block[index] = fuse_conv_bn_eval(first, norm, isinstance(first, nn.ConvTranspose2d))  # type: ignore[type-var]
                block[index + 1] = nn.Identity()
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
