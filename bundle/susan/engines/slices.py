"""The preprocessed slices of one contrast, split by subject."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from tqdm import tqdm

from susan.engines.cohort import Member
from susan.errors import UsageError


def neighbours(volume: torch.Tensor, index: int, count: int, step: int = 1) -> torch.Tensor:
    """The `count` slices around `index` of (slice, row, column). The outermost ones stand in for those beyond."""
    return volume[(index + step * (torch.arange(count) - count // 2)).clamp(0, len(volume) - 1)]


def neighbour_step(image: MetaTensor, context_mm: float | None) -> int:
    """How many slices apart neighbours are taken, to lie about `context_mm` apart. With None, they are adjacent."""
    # The nudge rounds exact halves alike, whatever a float32 header did to the spacing.
    return max(1, round(context_mm / float(image.affine.reshape(4, 4)[:3, 0].norm()) + 1e-3)) if context_mm else 1


@dataclass(eq=False)
class Slice:
    volume: torch.Tensor
    index: int
    label: torch.Tensor | None  # each class's share of a pixel, 0 to 255
    step: int = 1

    @property
    def is_labelled(self) -> bool:
        return self.label is not None and bool(self.label[1:].any())

    def sample(self, count: int) -> dict[str, torch.Tensor]:
        image = {"image": neighbours(self.volume, self.index, count, self.step)}
        return image if self.label is None else image | {"label": self.label / 255}


class Slices:
    """`held_out` is the share of subjects kept for validation. With none, or one subject, training slices serve."""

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
        intensities = []
        for member in tqdm(members, "Preparing", unit="scan", leave=False, disable=None):
            data = transform({"image": member.image} | ({"label": member.label} if member.label else {}))
            volume = data["image"].as_tensor()[0]
            labels = data["label"].as_tensor().unbind(1) if "label" in data else [None] * len(volume)
            part = self.validation if member.subject in self.held_out else self.training
            step = neighbour_step(data["image"], context_mm)
            part += [Slice(volume, index, label, step) for index, label in enumerate(labels)]
            intensities.append(data["intensity"])
        self.validation = self.validation or self.training
        self.intensity = np.median(intensities, 0).tolist() if members else None
