"""Paint tissues where smooth fields are negative.

Fields are computed on a lattice coarser than the tissue map and interpolated, which is quick and keeps thin layers and
smooth borders. Every lattice has the map's corners.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from susan.knee.simulation.tissues import PER_LABEL, Tissue

# The voxels between the points of each lattice.
FINE = (1, 2, 2)
COARSE = (2, 4, 4)
SPARSE = (4, 8, 8)
NOISE_SIDE = 48
NOISE_GRAIN = 4.0  # voxels across a feature of the noise cube


@cache
def _noise_cube() -> Tensor:
    cube = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=[NOISE_SIDE] * 3), NOISE_GRAIN / 3)
    return torch.from_numpy(cube / cube.std()).float()[None, None]


def resize(fields: Tensor, shape: Sequence[int]) -> Tensor:
    """Interpolate the last three axes linearly to `shape`."""
    flat = fields.reshape(1, -1, *fields.shape[-3:])
    flat = functional.interpolate(flat, tuple(shape), mode="trilinear", align_corners=True)
    return flat.view(*fields.shape[:-3], *shape)


class Canvas:
    """Holds the tissue codes while they are painted, and the generator that all of the knee is drawn from."""

    def __init__(self, shape: Sequence[int], random: np.random.Generator) -> None:
        self.codes = torch.zeros(*shape, dtype=torch.uint8)
        self.random = random

    def lattice(self, steps: Sequence[int]) -> list[int]:
        """Return the shape of the lattice whose points are `steps` voxels apart."""
        return [(size - 1) // step + 1 for size, step in zip(self.codes.shape, steps, strict=True)]

    def fine(self, fields: Tensor) -> Tensor:
        """Return the fields on the fine lattice."""
        return resize(fields, self.lattice(FINE))

    def coarse(self, fields: Tensor) -> Tensor:
        """Return the fields on the coarse lattice."""
        return resize(fields, self.lattice(COARSE))

    def noise(self, points: Tensor, *grain_mm: float) -> Tensor:
        """Return noise of unit deviation at (3, ...) points, with features of one size or one for each axis."""
        scale = 2 * NOISE_GRAIN / NOISE_SIDE / np.broadcast_to(grain_mm, 3) * self.random.choice([-1, 1], 3)
        offset = self.random.uniform(-1, 1, 3)
        where = points.movedim(0, -1) * torch.tensor(scale).float() + torch.tensor(offset).float()
        return functional.grid_sample(_noise_cube(), where[None], padding_mode="reflection", align_corners=False)[0, 0]

    def paint(self, field: Tensor, tissue: Tissue, label: int | None = 0, over: Sequence[Tissue] = ()) -> None:
        """Paint `tissue` where `field` is negative.

        With no `label`, voxels keep theirs. With `over`, only those tissues are painted on.
        """
        inside = field.numpy() < 0
        rows_and_columns = np.asarray(inside.any(0))
        spans = [np.flatnonzero(one) for one in (inside.any((1, 2)), rows_and_columns.any(1), rows_and_columns.any(0))]
        if not len(spans[0]):
            return
        part = []
        box = []
        for span, points, voxels in zip(spans, field.shape, self.codes.shape, strict=True):
            first = max(span[0] - 1, 0)
            last = min(span[-1] + 1, points - 1)
            step = (voxels - 1) // (points - 1)
            part.append(slice(first, last + 1))
            box.append(slice(first * step, last * step + 1))
        codes = self.codes[tuple(box)].numpy()
        chosen = resize(field[tuple(part)], codes.shape).numpy() < 0
        if over:
            chosen &= np.logical_or.reduce([(codes & (PER_LABEL - 1)) == int(one) for one in over])
        new = (codes & (256 - PER_LABEL)) + int(tissue) if label is None else label * PER_LABEL + int(tissue)
        np.copyto(codes, new, where=chosen)


def tube(points: Tensor, sections: np.ndarray | Sequence[Sequence[float]]) -> Tensor:
    """Return the rough distance from a tube along z. Its `sections` are rows of z, x, y and the radii along x and y."""
    table = np.asarray(sections, float)
    table = table[table[:, 0].argsort()]
    heights = np.arange(-200, 200, 0.5)
    profile = np.stack([np.interp(heights, table[:, 0], column) for column in table.T[1:]])
    smooth = torch.from_numpy(ndimage.gaussian_filter1d(profile, 5, mode="nearest")).float()
    x, y, wide, deep = smooth[:, (2 * (points[2] + 200)).long().clamp(0, len(heights) - 1)]
    across = (torch.hypot((points[0] - x) / wide, (points[1] - y) / deep) - 1) * torch.minimum(wide, deep)
    return torch.maximum(across, (points[2] - table[[0, -1], 0].mean()).abs() - np.ptp(table[:, 0]) / 2)


def ball(points: Tensor, centre: np.ndarray | Sequence[float], radius: float) -> Tensor:
    """Return the signed distance of (3, ...) points from a ball."""
    x, y, z = (axis - float(at) for axis, at in zip(points, centre, strict=True))
    return (x * x + y * y + z * z).sqrt() - radius
