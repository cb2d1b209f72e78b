"""Cut a training patch from a slice."""

import math
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch.nn import functional


class RandPatchd(Randomizable, Transform):
    """Cuts a turned, zoomed and stretched square from "image" and any "label", both (channel, row, column).

    Args:
        size: The side of the square, in pixels.
        degrees: The largest turn either way.
        zoom: The limit on the logarithm of the scale.
        stretch: The same for a scale that widens one axis as much as it narrows the other.
        shift: How far the patch may reach past the slice's edge, as a share of its size.
    """

    def __init__(self, size: int, degrees: float, zoom: float, stretch: float, shift: float) -> None:
        self.size = size
        self.degrees = degrees
        self.zoom = zoom
        self.stretch = stretch
        self.shift = shift
        self._steps = (2 * np.arange(size, dtype=np.float32) + 1) / size - 1

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        turn, zoom, stretch, *offsets = self.R.uniform(-1, 1, 5).tolist()
        cos = math.cos(math.radians(turn * self.degrees))
        sin = math.sin(math.radians(turn * self.degrees))
        scale = np.exp([zoom * self.zoom + stretch * self.stretch, zoom * self.zoom - stretch * self.stretch])
        sides = np.array(data["image"].shape[:0:-1])  # width, height
        centre = offsets * ((sides - self.size).clip(min=0) + 2 * self.shift * self.size)
        linear = np.array([[cos, -sin], [sin, cos]]) * scale * self.size
        # With x and y as one complex number, the grid is an outer sum, which is much quicker than a matrix product.
        across, down, middle = (np.array([*linear.T, centre]) / sides).astype(np.float32).view(np.complex64)
        points = np.add.outer(self._steps * down + middle, self._steps * across)
        grid = torch.view_as_real(torch.from_numpy(points))[None]
        return data | {
            key: functional.grid_sample(data[key][None], grid, padding_mode="border", align_corners=False)[0]
            for key in {"image", "label"} & data.keys()
        }
