"""The batches that the cartilage network learns from. Batch n depends on the seed and n alone."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch

from susan.knee.cartilage.simulated_patches import Patches, PatchRanges, simulate_patches
from susan.knee.simulation.draws import Draws
from susan.knee.simulation.scanner import FineScanner

KNEES_A_BLOCK = 4
REUSE_GAP = 60  # steps between two uses of a patch


class SimulatedPatches(torch.utils.data.Dataset):
    """Batches of patches of simulated joints.

    Args:
        knees: The `SimulatedKnees`, drawn with their layers.
        size: Of a patch, in pixels.
        knee_steps: A new knee replaces the oldest in the pool after so many steps.
        reuse: How many batches each patch appears in. On a CPU, to simulate a patch costs as much as to learn it.
        device: Where the patches are simulated.
    """

    def __init__(
        self,
        knees: Any,
        size: int,
        batch_size: int,
        knee_steps: int,
        seed: int,
        reuse: int = 1,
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
        chosen = block * self.reuse // self.knee_steps + random.integers(self.knees.pool, size=KNEES_A_BLOCK)
        numbers = np.sort(np.resize(chosen, self.batch_size)).tolist()
        draws = Draws(int(random.integers(2**31)), self.batch_size, self.device)
        knees = [self.knees[number]["tissue"] for number in numbers]
        return simulate_patches(knees, self.size, self.scanner, self.ranges, draws)
