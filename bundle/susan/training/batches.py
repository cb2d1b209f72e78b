"""Batches of source and target slices. Batch n depends on the seed and n alone, which makes a resume exact."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose

from susan.errors import UsageError
from susan.training.losses import one_hot
from susan.training.slices import Slice


class SliceBatches(torch.utils.data.Dataset):
    """An endless series of shuffled epochs; its length is one epoch's batches.

    Args:
        transform: Applied to each slice, and gives all one size.
        slices: Neighbouring slices in each image.
        empty_share: How many of the source slices without any label an epoch takes.
    """

    def __init__(
        self,
        source: Sequence[Slice],
        target: Sequence[Slice],
        transform: Compose,
        batch_size: int,
        seed: int,
        slices: int = 1,
        empty_share: float = 1.0,
    ) -> None:
        if type(batch_size) is not int or batch_size < 1:
            raise UsageError(f"--batch_size is a whole number from 1; got {batch_size!r}")
        self.transform = transform
        self.batch_size = batch_size
        self.seed = seed
        self.slices = slices
        self.labelled = [one for one in source if one.is_labelled]
        self.empty = [one for one in source if not one.is_labelled]
        self.target = target
        self.epoch_slices = len(self.labelled) + math.ceil(empty_share * len(self.empty))
        self._pool = self.labelled + self.empty
        self._order = lru_cache(1)(self._shuffled)

    def __len__(self) -> int:
        return math.ceil(self.epoch_slices / self.batch_size)

    def __getitem__(self, step: int) -> dict[str, torch.Tensor]:
        epoch, batch = divmod(step, len(self))
        picks = self._order(epoch).take(np.arange(self.batch_size) + batch * self.batch_size, mode="wrap")
        random = np.random.default_rng([self.seed, 1, step])
        self.transform.set_random_state(int(random.integers(2**31)))
        source = [self.transform(self._pool[pick].sample(self.slices)) for pick in picks]
        image, label = (torch.stack([sample[key] for sample in source]) for key in ("image", "label"))
        target = image[:0]
        if self.target:
            picks = random.integers(len(self.target), size=self.batch_size)
            target = torch.stack([self.transform(self.target[pick].sample(self.slices))["image"] for pick in picks])
        return {"image": image, "label": one_hot(label), "target": target}

    def _shuffled(self, epoch: int) -> np.ndarray:
        shuffle = np.random.default_rng([self.seed, 0, epoch])
        empty = len(self.labelled) + shuffle.permutation(len(self.empty))[: self.epoch_slices - len(self.labelled)]
        return shuffle.permutation(np.concatenate([np.arange(len(self.labelled)), empty]))


class WithLabelled(torch.utils.data.Dataset):
    """Each batch of `dataset`, with one of `labelled` target slices beside it."""

    def __init__(self, dataset: Any, labelled: SliceBatches) -> None:
        self.dataset = dataset
        self.labelled = labelled
        self.seed = dataset.seed

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, step: int) -> dict[str, torch.Tensor]:
        extra = self.labelled[step]
        return self.dataset[step] | {"labelled": extra["image"], "labelled_label": extra["label"]}
