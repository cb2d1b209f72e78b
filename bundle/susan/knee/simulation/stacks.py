"""Where a batch of stacks of slices lies in its knees, and how to read the knees there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from susan.knee.simulation.draws import send
from susan.knee.simulation.tissues import PER_LABEL, SPACING, TissueMap

LAYERS = 3  # in each slice; each is drawn with its own partial volume
LATTICE_MM = 1.2  # smooth fields are worked out this far apart in a slice, and interpolated
STRETCH = 0.04  # the deviation of the logarithm of a stack's scale along each axis


@dataclass(eq=False)
class Stacks:
    """Stacks of slices of one `size`, each in its own knee. Positions are in mm from the knee map's first voxel.

    Args:
        knees: The knee of each stack. Stacks of one knee are read at once if they are neighbours in the list.
        centres: (stack, 3), the middle of each stack.
        axes: (stack, 3, 3), whose rows are the directions of slices, rows and columns.
        offsets_mm: (stack, slice), how far each slice lies from the middle.
        thickness_mm: (stack,), of the slices.
    """

    knees: Sequence[TissueMap]
    centres: Tensor
    axes: Tensor
    offsets_mm: Tensor
    thickness_mm: Tensor
    size: tuple[int, int]
    pixel_mm: float

    @cached_property
    def points(self) -> Tensor:
        """Return the lattice, as (stack, layer, row, column, 3)."""
        device = self.centres.device
        within = (torch.arange(LAYERS, device=device) - (LAYERS - 1) / 2) / LAYERS
        depths = (self.offsets_mm[:, :, None] + self.thickness_mm[:, None, None] * within).flatten(1)
        reaches = [(side - 1) * self.pixel_mm / 2 for side in self.size]
        rows, columns = (torch.linspace(-mm, mm, round(2 * mm / LATTICE_MM) + 1, device=device) for mm in reaches)
        local = torch.broadcast_tensors(depths[:, :, None, None], rows[:, None], columns)
        return torch.einsum("slrci,sij->slrcj", torch.stack(local, -1), self.axes) + self.centres[:, None, None, None]

    def at_pixels(self, fields: Tensor) -> Tensor:
        """Interpolate (..., row, column) from any lattice that has the slices' corners."""
        rows = _spreading(fields.shape[-2], self.size[0], fields.device)
        columns = _spreading(fields.shape[-1], self.size[1], fields.device)
        return rows.T @ (fields @ columns)

    def fields(self, points: Tensor) -> Tensor:
        """Read every `Field` at (stack, layer, row, column, 3) points. The result has the fields first."""
        parts = []
        for knee, own in self._by_knee():
            extent = send((np.array(knee.codes.shape) - 1) * SPACING, points.device)
            where = (2 * points[own] / extent - 1).flip(-1).flatten(0, 1)
            fields = _on_device(knee, points.device)[0]
            parts.append(functional.grid_sample(fields[None], where[None], padding_mode="border", align_corners=True))
        return torch.cat(parts, 2)[0].unflatten(1, points.shape[:2])

    def tissues(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the codes of the surroundings, and the tissues of the whole map, at each pixel of the lattice."""
        voxels = self.at_pixels((points / send(SPACING, points.device)).movedim(-1, 0)).add_(0.5).int()
        around = []
        within = []
        for knee, own in self._by_knee():
            depth, height, width = knee.codes.shape
            layer, row, column = voxels[:, own]
            index = (layer.clamp_(0, depth - 1) * height + row.clamp_(0, height - 1)) * width
            index += column.clamp_(0, width - 1)
            _, surroundings, codes = _on_device(knee, points.device)
            around.append(surroundings.flatten().index_select(0, index.flatten()).view(index.shape))
            within.append(codes.flatten().index_select(0, index.flatten()).view(index.shape))
        return torch.cat(around), torch.cat(within) & (PER_LABEL - 1)

    def _by_knee(self) -> list[tuple[TissueMap, slice]]:
        runs = [list(run) for _, run in groupby(range(len(self.knees)), self.knees.__getitem__)]
        return [(self.knees[run[0]], slice(run[0], run[-1] + 1)) for run in runs]


def turned_axes(knees: Sequence[TissueMap], degrees: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the `axes` of stacks that are turned by those vectors, stretched a little, and mirrored half the time."""
    axes = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    axes *= np.exp(random.normal(0, STRETCH, (len(knees), 3, 1)))
    sideways = [0 if knee.plane == "sagittal" else 2 for knee in knees]
    axes[np.arange(len(knees)), sideways] *= random.choice([-1, 1], (len(knees), 1))
    return axes


def _on_device(knee: TissueMap, device: torch.device) -> tuple[Tensor, ...]:
    """Return the fields, surroundings and codes, which go to a device once and stay as long as the knee does."""
    if device not in knee.own_layers.copies:
        arrays = (knee.own_layers.fields, knee.own_layers.surroundings, knee.codes)
        knee.own_layers.copies[device] = tuple(torch.from_numpy(array).to(device) for array in arrays)
    return knee.own_layers.copies[device]


@cache
def _spreading(knots: int, size: int, device: torch.device) -> Tensor:
    """Return the (knot, pixel) weights of linear interpolation."""
    offsets = torch.linspace(0, knots - 1, size, device=device) - torch.arange(knots, device=device)[:, None]
    return (1 - offsets.abs()).clamp(min=0)
