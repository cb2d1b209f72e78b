"""Batches of source and target slices. Batch n depends on the seed and n alone, which makes a resume exact."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from monai.transforms import Compose

from susan.errors import UsageError
from susan.training.losses import one_hot
from susan.training.slices import Slice

Tensors = dict[str, torch.Tensor]


class Batches(Protocol):
    """What a trainer learns from. Item n is batch n, for any n from 0, and the length is that of one epoch."""

    seed: int

    def __len__(self) -> int: ...

    def __getitem__(self, step: int) -> Tensors: ...


class SliceBatches(torch.utils.data.Dataset):
    """An endless series of shuffled epochs. Its length is one epoch's batches.

    A batch holds the source slices as "image", their one-hot masks as "label", and as many slices of the "target".

    Args:
        source: The slices that have masks. An epoch takes each at most once.
        target: The slices to draw from at random. There may be none.
        transform: Is applied to each slice, and gives all of them one size.
        batch_size: The number of slices of each contrast in a batch.
        seed: Of the order of the slices, and of `transform`.
        slices: The number of neighbouring slices in each image.
        empty_share: The share of the source slices without any label that an epoch takes.

    Raises:
        UsageError: `batch_size` is not a whole number from 1.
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
        self._order = lru_cache(1)(self._shuffle)

    def __len__(self) -> int:
        return math.ceil(self.epoch_slices / self.batch_size)

    def __getitem__(self, step: int) -> Tensors:
        epoch, batch = divmod(step, len(self))
        picks = self._order(epoch).take(np.arange(self.batch_size) + batch * self.batch_size, mode="wrap")
        random = np.random.default_rng([self.seed, 1, step])
        self.transform.set_random_state(int(random.integers(2**31)))
        source = [self.transform(self._pool[pick].sample(self.slices)) for pick in picks]
        image = torch.stack([sample["image"] for sample in source])
        label = torch.stack([sample["label"] for sample in source])
        target = image[:0]
        if self.target:
            picks = random.integers(len(self.target), size=self.batch_size)
            target = torch.stack([self.transform(self.target[pick].sample(self.slices))["image"] for pick in picks])
        return {"image": image, "label": one_hot(label), "target": target}

    def _shuffle(self, epoch: int) -> np.ndarray:
        shuffle = np.random.default_rng([self.seed, 0, epoch])
        empty = len(self.labelled) + shuffle.permutation(len(self.empty))[: self.epoch_slices - len(self.labelled)]
        return shuffle.permutation(np.concatenate([np.arange(len(self.labelled)), empty]))


class WithLabelled(torch.utils.data.Dataset):
    """Adds target slices and their true masks to each batch, as "labelled" and "labelled_label".

    Args:
        dataset: The batches to add to.
        labelled: The batches of labelled target slices.
    """

    def __init__(self, dataset: Batches, labelled: SliceBatches) -> None:
        self.dataset = dataset
        self.labelled = labelled
        self.seed = dataset.seed

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, step: int) -> Tensors:
        extra = self.labelled[step]
        return self.dataset[step] | {"labelled": extra["image"], "labelled_label": extra["label"]}
