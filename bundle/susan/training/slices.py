"""The preprocessed slices of one contrast, split by subject and kept on disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from tqdm import tqdm

from susan.errors import UsageError
from susan.io.scratch import Scratch, ScratchArray
from susan.training.cohort import Member


def neighbours(volume: torch.Tensor, index: int, count: int, step: int = 1) -> torch.Tensor:
    """Return the `count` slices around `index` of (slice, row, column). The outermost stand in for those beyond."""
    return volume[_indices_around(index, count, step, len(volume))]


def _indices_around(index: int, count: int, step: int, length: int) -> list[int]:
    return [min(max(int(index) + step * (n - count // 2), 0), length - 1) for n in range(count)]


def neighbour_step(image: MetaTensor, context_mm: float | None) -> int:
    """Return how many slices apart neighbours lie about `context_mm` apart. With None, they are adjacent."""
    # The nudge rounds exact halves alike, whatever a float32 header did to the spacing.
    return max(1, round(context_mm / float(image.affine.reshape(4, 4)[:3, 0].norm()) + 1e-3)) if context_mm else 1


@dataclass(eq=False, slots=True)
class Slice:
    """One slice of a volume on disk. Its neighbours are taken `step` slices apart."""

    volume: ScratchArray
    labels: ScratchArray | None  # by slice, each class's share of a pixel from 0 to 255
    index: int
    step: int
    is_labelled: bool

    def sample(self, count: int) -> dict[str, torch.Tensor]:
        """Read the `count` slices around this one as "image" and, where the volume has labels, its own as "label"."""
        indices = _indices_around(self.index, count, self.step, len(self.volume))
        sample = {"image": torch.from_numpy(self.volume.read(indices))}
        if self.labels is not None:
            sample["label"] = torch.from_numpy(self.labels.read(self.index) / np.float32(255))
        return sample


class Slices:
    """Prepares scans, and keeps their slices on disk as `training` and `validation` slices.

    Where the transform adds "crops", what their `keep` returns is gathered in `crops`.

    Args:
        members: The scans, with or without labels.
        transform: Reads and prepares one scan.
        held_out: The share of the subjects that is kept for validation. With 0, or with one subject, the training
            slices serve for validation too.
        seed: Of the choice of those subjects.
        context_mm: About how far apart a slice's neighbours are taken. With None, they are adjacent.

    Raises:
        UsageError: `seed` is not a whole number from 0.
    """

    def __init__(
        self,
        members: Sequence[Member],
        transform: Callable[[dict], dict[str, Any]],
        held_out: float,
        seed: int,
        context_mm: float | None = None,
    ) -> None:
        if type(seed) is not int or seed < 0:
            raise UsageError(f"--seed is a whole number from 0; got {seed!r}")
        # By content, so that a run does not depend on what its files are called.
        members = sorted(members, key=lambda member: member.digest)
        subjects = list(dict.fromkeys(member.subject for member in members))
        count = min(max(round(held_out * len(subjects)), 1), len(subjects) - 1) if held_out and members else 0
        self.held_out = set(np.random.default_rng(seed).permutation(subjects)[:count].tolist())
        self.training: list[Slice] = []
        self.validation: list[Slice] = []
        self.crops: list[Any] = []
        intensities = []
        scratch = Scratch()
        for member in tqdm(members, "Preparing", unit="scan", leave=False, disable=None):
            data = transform({"image": member.image} | ({"label": member.label} if member.label else {}))
            volume = scratch.keep(data["image"].as_tensor()[0].numpy())
            labels = None
            filled = [False] * len(volume)
            if "label" in data:
                shares = data["label"].as_tensor().numpy().swapaxes(0, 1)
                labels = scratch.keep(shares)
                filled = shares[:, 1:].any((1, 2, 3)).tolist()
            part = self.validation if member.subject in self.held_out else self.training
            step = neighbour_step(data["image"], context_mm)
            part += [Slice(volume, labels, index, step, has_label) for index, has_label in enumerate(filled)]
            intensities.append(data["intensity"])
            if data.get("crops"):
                self.crops.append(data["crops"].keep(scratch))
        self.validation = self.validation or self.training
        self.intensity = np.median(intensities, 0).tolist() if members else None
