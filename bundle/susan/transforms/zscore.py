"""Normalise the intensities of one scan."""

from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from susan.io.percentiles import end_percentiles


class ZScored(Transform):
    """Zero mean and unit deviation over the whole of "image", after clipping `clip` percent at each end.

    The mean and deviation are left in "intensity".
    """

    def __init__(self, clip: float = 0.0) -> None:
        self.clip = clip

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        array = data["image"].as_tensor().numpy()
        low, high = end_percentiles(array, self.clip)
        array = array.clip(low, high) if high > low else array.copy()
        array -= (mean := float(array.mean(dtype=float)))
        squares = sum(float(np.square(one, dtype=float).sum()) for one in array[0])
        array /= (deviation := (squares / array.size) ** 0.5 or 1.0)
        image = MetaTensor(torch.from_numpy(array), meta=data["image"].meta)
        return data | {"image": image, "intensity": [mean, deviation]}
