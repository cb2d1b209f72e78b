"""Turn slices of tissue into an image."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch import Tensor
from torch.nn import functional

from susan.io.geometry import Grid
from susan.knee.simulation.contrasts import draw_contrast
from susan.knee.simulation.tissues import Tissue

MAX_SHIFT_PIXELS = 2.2
MARROW_OEDEMA = 0.35  # how often


class NoiseFields:
    """Draws random fields of about unit deviation over a stack of slices."""

    def __init__(self, random: np.random.RandomState, grid: Grid) -> None:
        self.generator = torch.Generator().manual_seed(random.randint(2**31 - 1))
        self.grid = grid

    def white(self) -> Tensor:
        return torch.randn(self.grid.shape, generator=self.generator)

    def smooth(self, *grain_mm: float) -> Tensor:
        """Return a field with features of one size, or of one for each axis."""
        shape = np.array(self.grid.shape)
        knots = np.minimum(np.ceil(shape * self.grid.spacing / grain_mm).astype(int) + 1, shape).tolist()
        field = torch.randn(knots, generator=self.generator)
        for size in self.grid.shape:
            field = torch.tensordot(field, _spreading(len(field), size), ([0], [0]))
        return field


@lru_cache(512)
def _spreading(knots: int, size: int) -> Tensor:
    offsets = torch.linspace(0, knots - 1, size) - torch.arange(knots)[:, None]
    weights = (-offsets.square().clamp(max=25) / 0.7).exp()
    return weights / weights.norm(dim=0)


def roll_by(image: Tensor, pixels: float, axis: int) -> Tensor:
    """Shift an image along an axis by any fraction of `pixels`. Its edges wrap around."""
    whole = int(np.floor(pixels))
    return image.roll(whole, axis).lerp(image.roll(whole + 1, axis), pixels - whole)


class RandSignald(Randomizable, Transform):
    """Adds "image", with partial volume, texture, oedema, uneven fat suppression and chemical shift.

    It takes what `RandSlicesd` leaves, and also adds "levels", the signal of each code.

    Args:
        family: The name of one of `contrasts.FAMILIES`. By default, any is drawn.
        sequence: With a number, every image has the same tissue signals.
    """

    def __init__(self, family: str | None = None, sequence: int | None = None) -> None:
        self.family = family
        self.sequence = sequence

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        uniform = self.R.uniform
        fields = NoiseFields(self.R, data["grid"])
        sequence_random = self.R if self.sequence is None else np.random.RandomState(self.sequence)
        contrast = draw_contrast(sequence_random, self.family)
        layers = functional.embedding(torch.from_numpy(data["codes"]).int(), torch.from_numpy(contrast.table))
        mixed = torch.tensordot(torch.from_numpy(data["profile"]), layers, 1)
        water, fat, depth, kind = mixed.movedim(-1, 0).contiguous()
        marrow = kind.clamp(min=0)
        cartilage = -kind.clamp(max=0)
        # At the magic angle cartilage can be nearly as bright as fluid, but it gets there gradually, unlike a defect.
        magic = functional.avg_pool2d(torch.from_numpy(data["magic"]), 3, 1, 1, count_include_pad=False) - 0.4
        room = float(np.log(contrast.fluid / contrast.table[Tissue.CARTILAGE, 0]))
        uneven = uniform(0.08, 0.4) * (fields.smooth(uniform(12, 30)) - 0.2).clamp(min=-2)
        change = uneven + uniform(0, 1.3 if room > 0 else 0.4) * magic
        water = water * (cartilage * change.clamp(max=np.clip(room - 0.1, 0.3, 0.8))).exp()
        grain = fields.smooth(1, uniform(0.8, 3), uniform(0.8, 1.6))
        mottle = fields.smooth(uniform(3, 9))
        texture = 0.7 * grain + 0.7 * mottle
        if uniform() < MARROW_OEDEMA:
            blot = (uniform(1.5, 4) * (fields.smooth(uniform(14, 35)) + 0.25 * texture - uniform(0.3, 1.6))).sigmoid()
            oedema = marrow * blot * min(uniform(0.3, 1.25), 1)
            water = water + oedema * contrast.fluid * (1 + 0.1 * texture)
            fat = fat * (1 - oedema)
        brightest_fat = contrast.table[:, 1].max()
        if uniform() < 0.2:  # oedema in soft tissue
            blot = (3 * (fields.smooth(uniform(8, 25)) + 0.6 * texture - uniform(0.8, 1.8))).sigmoid()
            water = water + blot * (1 - marrow) * fat / brightest_fat * contrast.fluid * uniform(0.2, 0.7)
        if brightest_fat < 0.5 and uniform() < 0.4:  # its suppression is uneven
            fat = fat * (uniform(0.1, 0.75) * fields.smooth(uniform(40, 80))).exp()
        fat = roll_by(fat, uniform(-MAX_SHIFT_PIXELS, MAX_SHIFT_PIXELS), self.R.randint(1, 3))
        image = (water - fat).abs() if contrast.is_opposed else water + fat
        return data | {"image": image * (1 + depth * texture).clamp(min=0), "levels": contrast.table[:, :2].sum(1)}
