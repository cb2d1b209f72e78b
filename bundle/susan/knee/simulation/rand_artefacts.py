"""What a scanner does to a perfect image."""

from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch import Tensor

from susan.knee.simulation.rand_signal import NoiseFields, roll_by

TAPS = np.arange(-9, 10)
FREQUENCIES = np.linspace(0, 1, 33)  # up to the highest that the pixels hold


def apply_filter(image: Tensor, response: np.ndarray, axis: int) -> Tensor:
    """Filter an image along its rows (1) or columns (2). `response` is given at `FREQUENCIES`."""
    kernel = np.fft.irfft(response)[TAPS]
    size = image.shape[axis]
    weights = torch.zeros(size, size)
    for tap, weight in zip(TAPS.tolist(), kernel.tolist(), strict=True):
        weights.diagonal(tap).fill_(weight)
    weights = weights / weights.sum(0)
    return image @ weights if axis == 2 else weights.T @ image


def draw_responses(random: np.random.RandomState) -> list[np.ndarray]:
    """Draw the frequency response along rows and along columns.

    It gives a soft or sharpened image, or a small matrix that rings, and at times the blur of echo trains.
    """
    uniform = random.uniform
    f = FREQUENCIES
    if uniform() < 0.45:
        highest = uniform(0.55, 1.3)
        taper = uniform(0.03, 0.2)
        both = [1 / (1 + np.exp((f - highest * uniform(0.8, 1.2)) / taper)) for _ in range(2)]
    elif (softness := uniform(-0.5, 1.1)) > 0:
        both = [np.exp(-((np.pi * f * softness * uniform(0.4, 1.1)) ** 2) / 2) for _ in range(2)]
    else:
        both = [1 - softness * (1 - np.exp(-((np.pi * f) ** 2) / 2))] * 2
    if uniform() < 0.3:
        axis = random.randint(2)
        share = uniform(0.1, 0.55)
        both[axis] = both[axis] * (1 - share + share * np.exp(-f / 0.25))
    return both


def add_metal_void(image: Tensor, spacing: np.ndarray, centre: np.ndarray, radius_mm: float) -> Tensor:
    """Put metal at the voxel `centre`: there is no signal within the radius, and some piles up on one side."""
    x, y, z = (
        ((torch.arange(size) - at) * step / radius_mm).float()
        for size, at, step in zip(image.shape, centre, spacing, strict=True)
    )
    reach = (x[:, None, None] ** 2 + y[:, None] ** 2 + z**2).sqrt()
    rim = (-((reach - 1.1) / 0.12).square().clamp(max=30)).exp() * (y[:, None] / reach.clamp(min=0.1)).clamp(min=0)
    return image * (12 * (reach - 1)).sigmoid() * (1 + 2 * rim)


def draw_margins(shape: tuple[int, ...], random: np.random.RandomState) -> Tensor:
    """Return 1 inside, and 0 in the bowed, blank margins that distortion correction and padding leave."""
    rows = torch.arange(shape[1])[:, None] / shape[1]
    columns = torch.arange(shape[2])[None] / shape[2]
    seen = torch.ones(shape[1:])
    for depth, along, chance in (
        (rows, columns, 0.6),
        (1 - rows, columns, 0.6),
        (columns, rows, 0.2),
        (1 - columns, rows, 0.2),
    ):
        if random.uniform() < chance:
            margin = random.exponential(0.025) + random.uniform(-0.08, 0.08) * (along - random.uniform()) ** 2
            seen = seen * ((depth - margin) / random.uniform(0.001, 0.01)).sigmoid()
    return seen


class RandArtefactsd(Randomizable, Transform):
    """Gives "image" coil shading, a metal void, motion ghosts, blur or ringing, Rician noise and blank margins.

    The deviation of the noise is left in "noise", and "label" is cleared in the margins.

    Args:
        noise: The range of that deviation, as a share of the mean signal of the leg.
        metal: The chance of a void.
        motion: The chance of ghosts.
    """

    def __init__(self, noise: tuple[float, float] = (0.015, 0.28), metal: float = 0.03, motion: float = 0.2) -> None:
        self.noise = noise
        self.metal = metal
        self.motion = motion

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        uniform = self.R.uniform
        grid = data["grid"]
        shares = data["tissue"].shares
        fields = NoiseFields(self.R, grid)
        image = data["image"] * (fields.smooth(uniform(40, 120)) * uniform(0.03, 0.38)).exp()
        if uniform() < 0.25:  # the coil's sensitivity ends
            along = torch.linspace(-1, 1, grid.shape[1])[:, None] * self.R.choice([-1, 1])
            image = image * ((uniform(0.6, 1.1) - along) / uniform(0.08, 0.3)).sigmoid()
        if uniform() < 0.2:  # a surface coil, or a knee that lies off centre
            across = (torch.arange(grid.shape[2]) - grid.shape[2] / 2) * grid.spacing[2]
            image = image * (across * uniform(-0.012, 0.012)).exp()
        if uniform() < self.metal:
            image = add_metal_void(image, grid.spacing, uniform(0, grid.shape), uniform(3, 10))
        if uniform() < self.motion:
            axis = self.R.randint(1, 3)
            strength = uniform(0.03, 0.16)
            ahead = roll_by(image, uniform(2, 25), axis)
            behind = roll_by(image, -uniform(2, 25), axis)
            image = image.lerp((ahead + behind) / 2, strength)
        noise = np.exp(uniform(*np.log(self.noise))) * (shares @ data["levels"]) / (1 - shares[0])
        real = image + noise * fields.white()
        imaginary = noise * fields.white()
        image = torch.hypot(real, imaginary)
        rows, columns = draw_responses(self.R)
        image = apply_filter(apply_filter(image, rows, 1), columns, 2).abs()
        if uniform() < 0.45:
            seen = draw_margins(grid.shape, self.R)
            image = image * seen
            data = data | {"label": data["label"] * (seen > 0.5).numpy()}
        return data | {"image": image, "noise": noise}
