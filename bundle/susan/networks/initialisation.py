"""He initialisation, as in the paper."""

from torch import nn


def he_initialise(network: nn.Module) -> None:
    """Draw the weights of all convolutions and linear layers of `network` anew, and zero their biases."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            # torch counts a transposed convolution's input channels as its fan-out
            nn.init.kaiming_normal_(layer.weight, mode="fan_out" if isinstance(layer, nn.ConvTranspose2d) else "fan_in")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
