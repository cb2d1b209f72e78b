"""Class probabilities that are finer than "pred", for parts of its slices."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(eq=False)
class Detail:
    """Replaces a box of slice `index`. `rows` and `columns` count pixels that are `fold` times finer than "pred"'s."""

    index: int
    rows: slice
    columns: slice
    fold: int
    probabilities: Tensor  # (class, row, column), in half precision as a thin-slice scan has many


@lru_cache(32)
def resizing_matrix(old: int, new: int, mode: str) -> Tensor:
    """Return the (new, old) matrix that resamples one axis over the same field of view, without aliasing."""
    return functional.interpolate(torch.eye(old)[None, None], (new, old), mode=mode, antialias=True)[0, 0]
