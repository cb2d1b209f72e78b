"""Random numbers for a batch of simulated stacks of slices."""

from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from susan.knee.simulation.contrasts import Range

CUBE_SIDE = 40
CUBE_GRAIN = 4.0  # voxels across a feature of the noise cube
CUBE_CHANNELS = 8


def send(values: ArrayLike, device: torch.device) -> Tensor:
    """Put numbers on a device. Unlike `torch.tensor`, this does not wait until a GPU has done all its earlier work."""
    return torch.from_numpy(np.array(values, np.float32)).to(device, non_blocking=True)


class Draws:
    """Draws one value for each of `count` stacks, shaped to broadcast over (stack, slice, row, column).

    The values depend on `seed` alone, whatever the device. So two parts of one scan agree if they share a seed.
    """

    def __init__(self, seed: int, count: int, device: torch.device | str = "cpu") -> None:
        self.random = np.random.default_rng(seed)
        self.count = count
        self.device = torch.device(device)

    def each(self, values: np.ndarray | list[float]) -> Tensor:
        return send(values, self.device).view(-1, 1, 1, 1)

    def uniform(self, limits: Range) -> Tensor:
        return self.each(self.random.uniform(*limits, self.count))

    def log_uniform(self, limits: Range) -> Tensor:
        low, high = np.log(limits)
        return self.each(np.exp(self.random.uniform(low, high, self.count)))

    def normal(self, deviation: float) -> Tensor:
        return self.each(self.random.normal(0, deviation, self.count).clip(-2.5 * deviation, 2.5 * deviation))

    def chance(self, probability: float) -> Tensor:
        """Return 1 with that probability, and else 0."""
        return self.each(self.random.uniform(size=self.count) < probability)

    def generator(self) -> torch.Generator:
        """Return a source of white noise on the device."""
        return torch.Generator(self.device).manual_seed(int(self.random.integers(2**31)))

    def fields(self, points: Tensor, grain_mm: Range, count: int) -> tuple[Tensor, ...]:
        """Return `count` smooth fields of about unit deviation at (stack, slice, row, column, 3) points in mm."""
        scale = 2 * CUBE_GRAIN / CUBE_SIDE / self.log_uniform(grain_mm)
        origin = torch.stack([self.uniform((-1, 1)) for _ in range(3)], -1)
        where = points * scale[..., None] + origin
        channels = self.random.permutation(CUBE_CHANNELS)[:count].tolist()
        cube = torch.stack([_noise_cube(self.device)[channel] for channel in channels]).expand(
            len(points), -1, -1, -1, -1
        )
        return functional.grid_sample(cube, where, padding_mode="reflection", align_corners=False).unbind(1)


@cache
def _noise_cube(device: torch.device) -> Tensor:
    white = np.random.default_rng(1).normal(size=(CUBE_CHANNELS, *[CUBE_SIDE] * 3))
    cube = ndimage.gaussian_filter(white, (0, *[CUBE_GRAIN / 3] * 3), mode="wrap")
    return torch.from_numpy(cube / cube.std()).float().to(device)
