"""Contrasts that no scanner has, from a small random network."""

from itertools import pairwise

from torch import Tensor
from torch.backends import cudnn
from torch.nn import functional

from susan.transforms.rand_contrast import ImageDraws, RandContrastd, zscore_each

CHANNELS = (1, 2, 2, 2, 1)


class RandConvolutiond(RandContrastd):
    """Blends each image with its pass through a network of random weights, an idea known as GIN.

    Edges stay where they are, while the order of tissue brightness changes, so shape is all that is left to learn.

    Args:
        prob: The chance that an image of the batch in "image" is changed.
    """

    def change(self, images: Tensor, labels: Tensor, draws: ImageDraws) -> Tensor:
        mapped = images.transpose(0, 1)  # an image a group, so that each has its own network
        for inputs, outputs in pairwise(CHANNELS):
            reach = int(self.R.randint(2))
            kernels = draws.normal(outputs, inputs, 2 * reach + 1, 2 * reach + 1).flatten(0, 1)
            padded = functional.pad(mapped, [reach] * 4, mode="replicate")
            with cudnn.flags(enabled=False):  # it would search for the best kernel at every new number of images
                mapped = functional.conv2d(padded, kernels, draws.normal(outputs).flatten(), groups=len(images))
            mapped = functional.leaky_relu(mapped) if outputs > 1 else mapped
        return zscore_each(images.lerp(zscore_each(mapped.transpose(0, 1)), draws.uniform(0, 1)))
