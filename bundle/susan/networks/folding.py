"""A network as it runs fastest at inference."""

import copy
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fold_normalisation(network: nn.Module) -> nn.Module:
    """Return a copy in channels-last layout, with each batch normalisation folded into the convolution before it."""
    network = copy.deepcopy(network)
    blocks = [module for module in network.modules() if isinstance(module, nn.Sequential)]
    for block in blocks:
        for index, (layer, norm) in enumerate(list(pairwise(block))):
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and type(norm) is nn.BatchNorm2d and not norm.training:
                is_transposed = isinstance(layer, nn.ConvTranspose2d)
                block[index] = fuse_conv_bn_eval(layer, norm, is_transposed)  # type: ignore[type-var]
                block[index + 1] = nn.Identity()
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
