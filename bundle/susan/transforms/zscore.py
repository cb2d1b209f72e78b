"""Normalise the intensities of one scan."""

from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform


class ZScored(Transform):
    """Zero mean and unit deviation over the whole of "image", after clipping `clip` percent at each end.

    The mean and deviation are left in "intensity".
    """

    def __init__(self, clip: float = 0.0) -> None:
        self.clip = clip

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        array = data["image"].as_tensor().numpy()
        low, high = np.percentile(array, [self.clip, 100 - self.clip]).tolist()
        if high > low:
            array = array.clip(low, high)
        mean, deviation = float(array.mean(dtype=float)), float(array.std(dtype=float)) or 1.0
        image = MetaTensor(torch.from_numpy((array - mean) / deviation), meta=data["image"].meta)
        return data | {"image": image, "intensity": [mean, deviation]}
