"""A 3 x 3 mean, several times quicker than avg_pool2d on a CPU."""

from torch import Tensor
from torch.nn import functional


def box_means(slices: Tensor) -> Tensor:
    """Return the mean of each 3 x 3 box in the last two axes. At the edges, only the pixels that are there count."""
    return _sum_boxes(slices) / _sum_boxes(slices.new_ones(slices.shape[-2:]))


def _sum_boxes(slices: Tensor) -> Tensor:
    padded = functional.pad(slices, (1, 1, 1, 1))
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
