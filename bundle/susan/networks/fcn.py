"""FCN-8s (Long et al., CVPR 2015), whose accuracy on synthetic images is the paper's FCN-score."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from susan.networks.initialisation import he_initialise

CONVOLUTIONS = (2, 2, 3, 3, 3)  # before each of VGG-16's five poolings
STRIDE = 32


class FCN8s(nn.Module):
    """A fully convolutional VGG-16 that gives class logits.

    It trains from nothing, so the stages have batch normalisation. Up-sampling is bilinear.

    Args:
        classes: Labels, with the background.
        widths: Channels of the five stages, then of the two layers that were fully connected in VGG-16.
        slices: The number of neighbouring slices in an image.
        translation: Always None. The recipe `supervised` sets it for any network.

    Raises:
        ValueError: There are not six `widths`, or a translation is asked for.
    """

    def __init__(self, classes: int, widths: Sequence[int], slices: int = 1, translation: None = None) -> None:
        super().__init__()
        if translation or len(widths) != len(CONVOLUTIONS) + 1:
            raise ValueError(f"FCN-8s takes six widths, and does not translate; got {widths=}, {translation=}")
        self.stages = nn.ModuleList()
        inputs = slices
        for count, width in zip(CONVOLUTIONS, widths, strict=False):
            layers: list[nn.Module] = []
            for _ in range(count):
                layers += [nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
                inputs = width
            self.stages.append(nn.Sequential(*layers, nn.MaxPool2d(2)))
        dense = [nn.Conv2d(inputs, widths[-1], 7, padding=3), nn.Conv2d(widths[-1], widths[-1], 1)]
        self.dense = nn.Sequential(*(one for layer in dense for one in (layer, nn.ReLU(), nn.Dropout(0.5))))
        he_initialise(self)
        self.scores = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in (widths[-1], widths[3], widths[2]))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        height, width = image.shape[-2:]
        features = [functional.pad(image, (0, -width % STRIDE, 0, -height % STRIDE), mode="replicate")]
        for stage in self.stages:
            features.append(stage(features[-1]))
        logits = self.scores[0](self.dense(features[5]))
        for level, pooled in enumerate((features[4], features[3]), 1):
            logits = functional.interpolate(logits, scale_factor=2, mode="bilinear") + self.scores[level](pooled)
        return functional.interpolate(logits, scale_factor=8, mode="bilinear")[..., :height, :width]
