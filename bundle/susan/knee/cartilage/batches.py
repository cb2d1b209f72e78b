"""The batches that the cartilage network learns from. Batch n depends on the seed and n alone."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch

from susan.knee.cartilage.scan_patches import ScanRanges, scan_patches
from susan.knee.cartilage.simulated_patches import Patches, PatchRanges, simulate_patches
from susan.knee.simulated_knees import SimulatedKnees
from susan.knee.simulation.draws import Draws
from susan.knee.simulation.scanner import FineScanner
from susan.training.slices import Slices

REUSE_GAP = 60  # steps between two uses of a patch


class SimulatedPatches(torch.utils.data.Dataset):
    """Gives a batch of `Patches` of simulated joints for each step.

    Args:
        knees: The knees, drawn with their layers.
        size: The side of a patch, in pixels.
        batch_size: The number of patches in a batch.
        knee_steps: A new knee replaces the oldest in the pool after so many steps.
        seed: With the step, it decides the batch.
        reuse: How many batches each patch appears in. On a CPU, to simulate a patch costs as much as to learn it.
        like: Scans whose contrast half of the patches take after.
        scanner: Gives the patches their signal. The default has the usual ranges.
        ranges: Where patches are cut, and how wrong their guides are.
        device: Where the patches are simulated.
    """

    def __init__(
        self,
        knees: SimulatedKnees,
        size: int,
        batch_size: int,
        knee_steps: int,
        seed: int,
        reuse: int = 1,
        like: Slices | None = None,
        scanner: FineScanner | None = None,
        ranges: PatchRanges | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.knees = knees
        self.size = size
        self.batch_size = batch_size
        self.knee_steps = knee_steps
        self.seed = seed
        self.reuse = reuse
        self.like = [crops.levels for crops in like.crops] if like else []
        self.scanner = scanner or FineScanner()
        self.ranges = ranges or PatchRanges()
        self.device = device
        self._blocks = lru_cache(2 * REUSE_GAP if reuse > 1 else 0)(self._simulate_block)

    def __len__(self) -> int:
        return self.knee_steps * self.knees.pool

    def __getitem__(self, step: int) -> Patches:
        parts = []
        for use in range(self.reuse):
            block, part = divmod(max(step - use * REUSE_GAP, step % self.reuse), self.reuse)
            parts.append([tensor[(part + use) % self.reuse :: self.reuse] for tensor in self._blocks(block)])
        return Patches(*map(torch.cat, zip(*parts, strict=True)))

    def _simulate_block(self, block: int) -> Patches:
        random = np.random.default_rng([self.seed, 3, block])
        knees = self.knees.choose_few(block * self.reuse // self.knee_steps, self.batch_size, random)
        draws = Draws(int(random.integers(2**31)), self.batch_size, self.device)
        return simulate_patches(knees, self.size, self.scanner, self.ranges, draws, self.like)


class CartilageBatches(torch.utils.data.Dataset):
    """Gives a batch for each step, with patches of real scans beside the simulated ones.

    Its keys are "fine_image", "fine_guides" and "fine_label", so that it can go along with one for the first stage.

    Args:
        simulated: The simulated patches.
        scans: Groups of scans, such as the unlabelled and the labelled. One without crops is left out.
        real: The number of patches from each group.
        ranges: How a real patch differs from its scan.
    """

    def __init__(
        self,
        simulated: SimulatedPatches,
        scans: Sequence[Slices | None] = (),
        real: int = 0,
        ranges: ScanRanges | None = None,
    ) -> None:
        self.simulated = simulated
        self.groups = [own.crops for own in scans if own and own.crops]
        self.real = real
        self.ranges = ranges or ScanRanges()
        self.seed = simulated.seed

    def __len__(self) -> int:
        return len(self.simulated)

    def __getitem__(self, step: int) -> dict[str, torch.Tensor]:
        parts = [self.simulated[step]]
        for number, group in enumerate(self.groups if self.real else ()):
            seed = int(np.random.default_rng([self.seed, 4, step, number]).integers(2**31))
            draws = Draws(seed, self.real, self.simulated.device)
            parts.append(scan_patches(group, self.simulated.size, self.ranges, draws))
        image, guides, label = map(torch.cat, zip(*parts, strict=True))
        return {"fine_image": image, "fine_guides": guides, "fine_label": label}
