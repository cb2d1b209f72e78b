"""The base of transforms that move an image and its label map to another grid."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform


class Regridd(Transform):
    """Changes "image" and, where present, "label" alike, and keeps their affine true."""

    @abstractmethod
    def regrid(self, image: MetaTensor, voxels: torch.Tensor, is_label: bool) -> tuple[torch.Tensor, np.ndarray]:
        """Return the new voxels, and the matrix from their indices to the old ones."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        image = data["image"]
        result = dict(data)
        for key in {"image", "label"} & data.keys():
            voxels, to_old = self.regrid(image, data[key].as_tensor(), key == "label")
            result[key] = MetaTensor(voxels, meta=data[key].meta | {"affine": image.affine @ torch.as_tensor(to_old)})
        return result
