"""The paper's crop to the joint."""

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import from_matvec

from susan.transforms.regrid import Regridd

TISSUE = 0.1  # of the intensity range: above the noise of air
FILLED = 0.02  # share of a row or column that must be tissue: more than ghosts and specks


class CropToTissued(Regridd):
    """Drops the rows and columns of air around "image", and the same ones of any "label".

    Both are in slice order. Only the image decides what is air.
    """

    def regrid(self, image: MetaTensor, voxels: torch.Tensor, is_label: bool) -> tuple[torch.Tensor, np.ndarray]:
        array = image.as_tensor()[0].numpy()
        low, high = np.percentile(array, [0.5, 99.5])
        tissue = (array >= low + TISSUE * (high - low)).mean(0)
        row_shares = tissue.mean(1)
        column_shares = tissue.mean(0)
        rows = np.flatnonzero(row_shares >= FILLED * row_shares.max())
        columns = np.flatnonzero(column_shares >= FILLED * column_shares.max())
        cropped = voxels[:, :, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return cropped, from_matvec(np.eye(3), [0, rows[0], columns[0]])
