"""Patches of aligned pairs. Batch n depends on the seed and n alone."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from susan.registration.intensity import SCALE, TISSUE
from susan.synthesis.pairs import AlignedPair, Pairs

BAND = (0.3, 0.36)  # of each pair's tissue, counted along its slices
CENTRES = 20_000  # of a pair; patches lie around these points of its tissue
AIR_SHARE = 0.1
FOCUS_SHARE = 0.75  # of the patches, where a pair has a focus
FLAT_WEIGHT = 0.05  # beside the squared change from slice to slice


class PairRegion(NamedTuple):
    """A pair, the slices of it whose target may be seen, and where there is tissue in those."""

    pair: AlignedPair
    allowed: np.ndarray
    centres: np.ndarray


class PairBatches(torch.utils.data.Dataset):
    """Batches of patches, for training or for validation.

    In a batch, "image" is what the network takes, "target" is its answer or NaN, and "focus" is 1 at the pixels of that
    which matter most.

    Args:
        pairs: The pairs, which must be aligned before the first batch is taken.
        network: It says how many slices go in and come out, and what margin it needs.
        size: The side of a target patch, in pixels.
        batch_size: The number of patches in a batch.
        held_out: The share of subjects that is kept for validation.
        least_subjects: With fewer subjects than this, a band of slices in every pair is kept instead.
        seed: Of the split and the patches.
        validation: Whether the patches come from what is kept, or from the rest.
        augment: Whether to favour patches with detail, mirror, turn and zoom them a little, and vary their contrast.
    """

    def __init__(
        self,
        pairs: Pairs,
        network: Any,
        size: int,
        batch_size: int,
        held_out: float,
        least_subjects: int,
        seed: int,
        validation: bool = False,
        augment: bool = False,
    ) -> None:
        self.pairs = pairs
        self.network = network
        self.size = size
        self.batch_size = batch_size
        self.held_out = held_out
        self.least_subjects = least_subjects
        self.seed = seed
        self.validation = validation
        self.augment = augment

    @cached_property
    def parts(self) -> list[PairRegion]:
        """The region of each pair that patches may be cut from."""
        subjects = list(dict.fromkeys(pair.subject for pair in self.pairs.aligned))
        random = np.random.default_rng([self.seed, 0])
        parts = []
        kept = random.permutation(subjects)[: max(1, round(self.held_out * len(subjects)))]
        for pair in self.pairs.aligned:
            tissue = (pair.voxels[:, :, ::4, ::4] > SCALE * (TISSUE - 1)).any(0) & np.isfinite(
                pair.voxels[1, :, ::4, ::4]
            )
            slices = np.arange(len(tissue))
            first, last = np.searchsorted(tissue.sum((1, 2)).cumsum() / tissue.sum(), BAND)
            is_kept = (slices >= first) & (slices <= last)
            if len(subjects) >= self.least_subjects:
                is_kept[:] = pair.subject in kept
            allowed = is_kept == self.validation
            if (usable := tissue & allowed[:, None, None]).any():
                centres = random.choice(np.argwhere(usable) * (1, 4, 4), CENTRES, p=self._weigh_centres(pair, usable))
                parts.append(PairRegion(pair, allowed, centres.astype(np.int16)))
        return parts

    def _weigh_centres(self, pair: AlignedPair, usable: np.ndarray) -> np.ndarray:
        weights = np.full(usable.sum(), FLAT_WEIGHT)
        if self.augment:
            change = np.diff(pair.voxels[1, :, ::4, ::4].astype(np.float32), axis=0, prepend=np.nan)
            weights += np.nan_to_num(change[usable]).astype(float) ** 2
        weights /= weights.sum()
        if pair.focus is not None and (inside := pair.focus[:, ::4, ::4][usable]).any():
            return (1 - FOCUS_SHARE) * weights + FOCUS_SHARE * inside / inside.sum()
        return weights

    def __len__(self) -> int:
        voxels = sum(part.allowed.sum() * part.pair.voxels[0, 0].size for part in self.parts)
        return max(1, int(voxels) // (self.batch_size * self.network.outputs * self.size**2))

    def __getitem__(self, step: int) -> dict[str, torch.Tensor]:
        random = np.random.default_rng([self.seed, 1 + self.validation, step])
        margin = self.network.margin
        side = self.size + 2 * margin
        cut = [self._cut(random, side * 3 // 2 if self.augment else side) for _ in range(self.batch_size)]
        parts = [torch.from_numpy(np.stack(one)).float() for one in zip(*cut, strict=True)]
        image, *answers = _augment(parts, side, random) if self.augment else parts
        target, focus = (one[..., margin : margin + self.size, margin : margin + self.size] for one in answers)
        return {"image": image, "target": target, "focus": focus.clamp(0, 1)}

    def _cut(self, random: np.random.Generator, side: int) -> tuple[np.ndarray, ...]:
        pair, allowed, centres = self.parts[random.integers(len(self.parts))]
        shape = pair.voxels.shape[1:]
        centre = centres[random.integers(CENTRES)].astype(int)
        centre[1:] = (
            random.integers(shape[1:]) if random.random() < AIR_SHARE else centre[1:] + random.integers(4, size=2)
        )
        sizes = (self.network.slices, side, side)
        wanted = [at + np.arange(size) - size // 2 for at, size in zip(centre, sizes, strict=True)]
        taken = [one.clip(0, size - 1) for one, size in zip(wanted, shape, strict=True)]
        both = _take_box(pair.voxels, taken)
        depth, rows, columns = (one == other for one, other in zip(wanted, taken, strict=True))
        middle = slice((sizes[0] - self.network.outputs) // 2, (sizes[0] + self.network.outputs) // 2)
        known = (depth & allowed[taken[0]])[middle, None, None] & rows[:, None] & columns
        focus = np.zeros((1, side, side), bool)  # that of the middle slice serves for all
        if pair.focus is not None:
            focus = _take_box(pair.focus, [centre[:1], *taken[1:]])
        return both[0], np.where(known, both[1, middle], np.float16("nan")), focus


def _take_box(array: np.ndarray, indices: list[np.ndarray]) -> np.ndarray:
    """Index the last three axes, by runs of indices that may repeat at their ends."""
    depth, rows, columns = (slice(one[0], one[-1] + 1) for one in indices)
    array = array[..., depth, rows, columns].view(np.ndarray)
    for axis, one in enumerate(indices, -3):
        array = array if array.shape[axis] == len(one) else array.take(one - one[0], axis)
    return array


def _augment(parts: list[torch.Tensor], side: int, random: np.random.Generator) -> list[torch.Tensor]:
    """Move the image, the target and the focus alike, cut them to `side`, and vary the image's contrast."""
    image = parts[0]
    count = len(parts[0])
    angle = random.normal(0, 0.15, count)
    zoom = np.exp(random.uniform(-0.12, 0.12, count))
    cosine = np.cos(angle) * zoom
    sine = np.sin(angle) * zoom
    zero = np.zeros(count)
    matrix = torch.tensor(np.array([[cosine, -sine, zero], [sine, cosine, zero]])).movedim(-1, 0).float()
    where = functional.affine_grid(matrix * side / image.shape[-1], [count, 1, side, side], align_corners=False)
    both = torch.cat(parts, 1)
    start = (image.shape[-1] - side) // 2
    turned = functional.grid_sample(both[1::2], where[1::2], "bicubic", "border", align_corners=False)
    both = torch.cat([both[::2, :, start : start + side, start : start + side], turned])  # half keep their sharpness
    mirrored = torch.from_numpy(random.random(count) < 0.5).view(-1, 1, 1, 1)
    image, *rest = (torch.where(mirrored, one.flip(1), one) for one in both.split([p.shape[1] for p in parts], 1))
    gain, gamma = torch.from_numpy(np.exp(random.normal(0, 0.07, (2, count, 1, 1, 1)))).float()
    return [((image / SCALE + 1).clamp(min=1e-3) ** gamma * gain - 1) * SCALE, *rest]
