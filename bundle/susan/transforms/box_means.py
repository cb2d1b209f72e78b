"""A 3 x 3 mean, several times quicker than avg_pool2d on a CPU."""

from torch import Tensor
from torch.nn import functional


def box_means(slices: Tensor) -> Tensor:
    """Over the last two axes. At the edges, of the pixels that are there."""
    return _sums(slices) / _sums(slices.new_ones(slices.shape[-2:]))


def _sums(slices: Tensor) -> Tensor:
    padded = functional.pad(slices, (1, 1, 1, 1))
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
