"""The base of contrast augmentations, which work on a batch of z-scored patches."""

from abc import abstractmethod
from functools import cache
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch import Tensor
from torch.nn import functional


class ImageDraws:
    """Draws random values for each image of a batch. It draws on the CPU, so a seed means the same anywhere."""

    def __init__(self, seed: int, images: Tensor) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.images = images

    def uniform(self, low: float, high: float) -> Tensor:
        unit = torch.rand(len(self.images), 1, 1, 1, generator=self.generator)
        return (low + (high - low) * unit).to(self.images.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(len(self.images), *shape, generator=self.generator).to(self.images.device)

    def field(self, knots: int) -> Tensor:
        """Return smooth noise, with `knots` independent values across the image."""
        rows, columns = (_cubic_matrix(knots, size).to(self.images.device) for size in self.images.shape[2:])
        return rows @ self.normal(1, knots, knots) @ columns.T


@cache
def _cubic_matrix(knots: int, size: int) -> Tensor:
    """Return bicubic interpolation as a matrix, which is ten times quicker."""
    return functional.interpolate(torch.eye(knots)[None, None], (size, knots), mode="bicubic", align_corners=True)[0, 0]


def zscore_each(images: Tensor) -> Tensor:
    """Return the images of a batch, each with zero mean and unit deviation."""
    return (images - images.mean((1, 2, 3), keepdim=True)) / (images.std((1, 2, 3), keepdim=True) + 1e-5)


class RandContrastd(Randomizable, Transform):
    """Changes each image of "image" with probability `prob`. "label" is one-hot, and is never changed."""

    def __init__(self, prob: float) -> None:
        self.prob = prob
        self.R = np.random.RandomState()

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Randomizable:
        if seed is None:
            return super().set_random_state(seed, state)
        self.R.seed(seed)  # this happens at every step, and a new generator takes ten times as long
        return self

    @abstractmethod
    def change(self, images: Tensor, labels: Tensor, draws: ImageDraws) -> Tensor:
        """Return the (image, slice, row, column) `images` in a new contrast."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        images = data["image"]
        labels = data["label"]
        is_chosen = self.R.uniform(size=len(images)) < self.prob
        chosen = torch.from_numpy(np.flatnonzero(is_chosen)).to(images.device)
        if not len(chosen):
            return data
        is_all = len(chosen) == len(images)
        own = images if is_all else images.index_select(0, chosen)
        labels = labels if is_all else labels.index_select(0, chosen)
        with torch.autocast(images.device.type, enabled=False):
            changed = self.change(own, labels, ImageDraws(self.R.randint(2**31 - 1), own))
        return data | {"image": changed if is_all else images.index_copy(0, chosen, changed)}
