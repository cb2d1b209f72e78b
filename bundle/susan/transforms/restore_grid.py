"""Take a prediction back to the grid that its scan was read on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from nibabel import orientations
from torch.nn import functional

from susan.analysis.anatomy import likeliest
from susan.transforms.details import Detail, resizing_matrix
from susan.transforms.load_scan import as_tensor, original_grid

SLICE_ORDER = np.array([[0, 1], [1, 1], [2, 1]])


class RestoreGridd(Transform):
    """Undoes the resampling, crop and orientation of "image" on "pred", which becomes a mask on the scan's grid.

    Class probabilities are interpolated and then decided, a slice at a time, which neither shifts a thin structure nor
    holds every class at full size. Where there are "details", they decide.

    Args:
        intensity: A mean and a deviation. With them, "pred" is an image and is scaled to them.
        device: Where the work is done.
    """

    def __init__(self, intensity: list[float] | None = None, device: torch.device | str = "cpu") -> None:
        self.intensity = intensity
        self.device = device

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        image = data["image"]
        prediction = torch.as_tensor(data["pred"]).as_subclass(torch.Tensor)
        grid = original_grid(image)
        order = grid.slice_order()
        turned = grid.reordered(order)
        to_turned = np.linalg.inv(turned.affine) @ image.affine.cpu().numpy()
        scale = np.diag(to_turned)[1:3]
        top, left = np.rint(to_turned[1:3, 3] - (scale - 1) / 2).astype(int)
        height, width = np.rint(scale * prediction.shape[2:]).astype(int).tolist()
        if self.intensity:
            prediction = prediction * self.intensity[1] + self.intensity[0]
            restored = np.full(turned.shape, float(prediction.min()), np.float32)
        else:
            restored = np.zeros(turned.shape, np.uint8)
        for index, channels in enumerate(prediction.unbind(1)):
            if self.intensity or channels[0].min() <= 0.5:
                resized = functional.interpolate(channels[None].to(self.device), (height, width), mode="bilinear")[0]
                plane = resized[0].cpu().numpy() if self.intensity else _decide(resized)
                restored[index, top : top + height, left : left + width] = plane
        for detail in data.get("details", ()):
            _paste(detail, prediction.shape[2:], restored[detail.index, top : top + height, left : left + width])
        restored = orientations.apply_orientation(restored, orientations.ornt_transform(SLICE_ORDER, order))
        if not self.intensity:  # resampling blurs the edge of a blank margin
            for axis, own in enumerate(data["scan"].in_view()):
                layers = np.moveaxis(restored, axis, 0)
                layers[: own.start] = 0
                layers[own.stop :] = 0
        return data | {"pred": as_tensor(restored, grid)}


def _paste(detail: Detail, coarse_size: Sequence[int], plane: np.ndarray) -> None:
    """Decide anew the pixels of `plane` that lie wholly within the detail."""
    matrices = []
    box = []
    for side, coarse, native in zip((detail.rows, detail.columns), coarse_size, plane.shape, strict=True):
        matrix = resizing_matrix(detail.fold * coarse, native, "bilinear")[:, side]
        covered = np.flatnonzero(matrix.sum(1) > 0.999)
        if not len(covered):
            return
        box.append(slice(covered[0], covered[-1] + 1))
        matrices.append(matrix[box[-1]])
    plane[*box] = _decide(matrices[0] @ detail.probabilities.float() @ matrices[1].T)


def _decide(probabilities: torch.Tensor) -> np.ndarray:
    return likeliest(probabilities.numpy()) if probabilities.is_cpu else probabilities.argmax(0).byte().cpu().numpy()
