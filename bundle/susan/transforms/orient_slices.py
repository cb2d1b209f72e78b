"""Put a volume into slice order."""

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel import orientations

from susan.transforms.load_scan import current_grid
from susan.transforms.regrid import Regridd


class OrientSlicesd(Regridd):
    """Turns "image" and any "label" to (channel, slice, row, column).

    The result is the same for all 48 axis orders of a file. Nothing is interpolated.
    """

    def regrid(self, image: MetaTensor, voxels: torch.Tensor, is_label: bool) -> tuple[torch.Tensor, np.ndarray]:
        grid = current_grid(image)
        order = grid.slice_order()
        turned = voxels[0].permute(np.argsort(order[:, 0]).tolist()).contiguous()
        reversed_axes = order[order[:, 1] < 0, 0].astype(int).tolist()
        return turned.flip(reversed_axes)[None], orientations.inv_ornt_aff(order, grid.shape)
