"""Batches whose labelled half is simulated as it is needed. Batch n depends on the seed and n alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose

from susan.knee.simulated_knees import SimulatedKnees
from susan.knee.simulation.contrasts import FLUID_CONTRAST
from susan.knee.simulation.tissues import Tissue
from susan.training.slices import Slice

EMPTY_CHANCE = 0.3
DEFECT_WEIGHT = 3.0  # painting over a hole in cartilage costs so many times what other errors do


class SimulatedBatches(torch.utils.data.Dataset):
    """Gives a batch for each step, with patches of real scans beside the simulated ones.

    The simulated patches are "image" and "label". The real ones are "target" and "target_label".

    Args:
        knees: The knees that patches are cut from.
        scanner: Makes a patch of a knee, with a new contrast each time.
        target: Pseudo-labelled slices, if there are any.
        transform: Cuts a patch from a target slice.
        sizes: The patches' sides, by turns. With one size, a network would learn from the edges where the joint is.
        batch_size: The number of patches at the first size. Other batches have about as many pixels.
        knee_steps: A new knee replaces the oldest in the pool after so many steps.
        classes: The number of classes, with the background and the defects.
        slices: The number of neighbouring slices in a patch.
        seed: With the step, it decides the batch.
    """

    def __init__(
        self,
        knees: SimulatedKnees,
        scanner: Compose,
        target: Sequence[Slice],
        transform: Compose,
        sizes: Sequence[int],
        batch_size: int,
        knee_steps: int,
        classes: int,
        slices: int,
        seed: int,
    ) -> None:
        self.knees = knees
        self.scanner = scanner
        self.target = target
        self.transform = transform
        self.sizes = sizes
        self.batch_size = batch_size
        self.knee_steps = knee_steps
        self.classes = classes
        self.slices = slices
        self.seed = seed
        # Every scan alike, however thin its slices, and mostly the slices that show the knee.
        chances = np.array([(1 if one.is_labelled else EMPTY_CHANCE) / len(one.volume) for one in target])
        self._chances = chances / (chances.sum() or 1)

    def __len__(self) -> int:
        return self.knee_steps * self.knees.pool

    def __getitem__(self, step: int) -> dict[str, torch.Tensor]:
        random = np.random.default_rng([self.seed, 1, step])
        size = self.sizes[step % len(self.sizes)]
        count = round(self.batch_size * (self.sizes[0] / size) ** 2)
        for transform in (self.scanner, self.transform):
            transform.set_random_state(int(random.integers(2**31)))
        numbers = step // self.knee_steps + random.integers(self.knees.pool, size=count)
        patches = [self.scanner(self.knees[number] | {"size": size}) for number in numbers.tolist()]
        image = torch.stack([patch["image"] for patch in patches])
        label = torch.stack([self._label(patch) for patch in patches])
        batch = {"image": image, "label": label, "target": image[:0]}
        if self.target:
            picks = random.choice(len(self.target), count, p=self._chances)
            patches = [self.transform(self.target[pick].sample(self.slices)) for pick in picks]
            batch["target"] = torch.stack([patch["image"] for patch in patches])
            batch["target_label"] = (torch.stack([patch["label"] for patch in patches]) > 0.5).float()
        return batch

    def _label(self, patch: dict[str, Any]) -> torch.Tensor:
        """Return one-hot labels. Defects are the last class, as a network does not learn them as background."""
        label, defects = (torch.from_numpy(patch[key][self.slices // 2]) for key in ("label", "defects"))
        classes = torch.arange(self.classes, dtype=torch.uint8)[:, None, None]
        one_hot = ((label == classes) & ~defects).float()
        contrast = abs(np.log(patch["levels"][Tissue.DEFECT] / patch["levels"][Tissue.CARTILAGE]))
        # To insist on defects that do not show would teach a network to leave out cartilage.
        one_hot[-1] = defects * DEFECT_WEIGHT * float(np.clip(contrast / np.log(FLUID_CONTRAST) - 0.5, 0, 1))
        return one_hot
