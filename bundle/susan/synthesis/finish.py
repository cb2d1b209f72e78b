"""Give a synthetic image its scale and its scan's axis order."""

from typing import Any

import numpy as np
from monai.transforms import Transform
from nibabel import orientations

from susan.registration.intensity import SCALE
from susan.transforms.load_scan import as_tensor, current_grid, original_grid
from susan.transforms.restore_grid import SLICE_ORDER

GREY_LEVELS = 1024  # at least, up to the mean of the tissue; finer steps would only make the file large


class FinishSynthesisd(Transform):
    """Gives "pred" the intensities of the target scans, and the axis order of the scan that it was drawn from.

    Args:
        intensity: The signal of air in the target scans, and how far their tissue is above it.
    """

    def __init__(self, intensity: list[float]) -> None:
        self.air, self.level = intensity

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        step = float(2 ** np.floor(np.log2(self.level / GREY_LEVELS)))
        array = np.rint((np.asarray(data["pred"][0]) / SCALE + 1).clip(min=0) * (self.level / step)) * step + self.air
        order = orientations.ornt_transform(SLICE_ORDER, original_grid(data["image"]).slice_order())
        grid = current_grid(data["image"]).reordered(order)
        return data | {"pred": as_tensor(orientations.apply_orientation(array, order), grid)}
