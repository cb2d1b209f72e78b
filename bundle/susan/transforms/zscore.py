"""Normalise the intensities of one scan."""

from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from susan.io.percentiles import end_percentiles


class ZScored(Transform):
    """Scales the whole of "image" to zero mean and unit deviation, and leaves what they were in "intensity".

    Args:
        clip: The percentage of voxels that is first clipped at each end.
    """

    def __init__(self, clip: float = 0.0) -> None:
        self.clip = clip

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        array = data["image"].as_tensor().numpy()
        low, high = end_percentiles(array, self.clip)
        array = array.clip(low, high) if high > low else array.copy()
        mean = float(array.mean(dtype=float))
        array -= mean
        squares = sum(float(np.square(one, dtype=float).sum()) for one in array[0])
        deviation = (squares / array.size) ** 0.5 or 1.0
        array /= deviation
        image = MetaTensor(torch.from_numpy(array), meta=data["image"].meta)
        return data | {"image": image, "intensity": [mean, deviation]}
