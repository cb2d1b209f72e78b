"""The values of a quantitative map inside a mask, and the figures that they support."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from susan.io.geometry import box_around
from susan.io.volume import Volume
from susan.knee.morphometry.faces import are_thick

LEAST_COVERAGE = 0.8  # of a region
LEAST_VOXELS = 10
MOST_FAILED = 0.7  # of a region's voxels
NEAR_MM = 2.0  # a voxel without a value counts as covered where one with a value lies this near in its slice
FAR_OUT = 5.0  # times a label's median, and interquartile ranges above its upper quartile
CLIPPED_SHARE = 0.25  # more of a label at the map's highest value is a tissue's value, and no failed fit
LONGEST_CARTILAGE_MS = 150.0  # longer is fluid, or a fit to noise
Figures = dict[str, float | int | str]


@dataclass(eq=False)
class Samples:
    """A map's own voxels inside one label. Each array has an entry for each.

    Attributes:
        is_sound: False where the fit failed.
        is_border: True where the voxel touches another label, and so holds some of it.
        height: In a cartilage, from 0 at the bone to 1 at the free surface. It is NaN in other labels.
    """

    points: np.ndarray
    values: np.ndarray
    is_sound: np.ndarray
    is_border: np.ndarray
    height: np.ndarray


class SampledMap:
    """A map in the world space of a mask, on any grid.

    Args:
        quantity: "t2" or "t2star" for a map that SUSAN fitted, which gets layers. Any other map is "map".
    """

    def __init__(self, values: Volume, mask: Volume, quantity: str = "map") -> None:
        self.quantity = quantity
        self.unit = values.unit
        self.values = values.sliced()
        grid = self.values.grid
        to_mask = np.linalg.inv(mask.grid.affine) @ grid.affine
        self.labels = ndimage.affine_transform(mask.array, to_mask, 0, grid.shape, order=0, mode="grid-constant")
        array = self.values.array
        self._has_value = np.isfinite(array) & (array != 0)
        self._highest = array.max(initial=-np.inf, where=self._has_value) if array.dtype.kind == "f" else array.max()
        reach = 2 * np.ceil(NEAR_MM / grid.spacing[1:]).astype(int) + 1
        self._is_covered = ndimage.maximum_filter(self._has_value, (1, *reach))

    def sample(self, label: int, bone: int | None = None) -> Samples:
        """Return the voxels inside a label. `bone` is the label that it lies on, where it is a cartilage."""
        box = box_around(self.labels == label, 2)
        labels = self.labels[box]
        inside = labels == label
        voxels = np.argwhere(inside) + np.array([side.start for side in box])
        values = self.values.array[box][inside].astype(float)
        is_sound = self._has_value[box][inside]
        is_sound[is_sound] = ~_are_failed_fits(values[is_sound], self._highest)
        is_border = np.zeros(len(values), bool)
        height = np.full(len(values), np.nan)
        if self.quantity != "map":
            is_thin = not are_thick(self.values.grid.spacing)
            neighbours = ndimage.generate_binary_structure(3, 1)
            neighbours[::2] &= is_thin
            is_border = ~ndimage.binary_erosion(inside, neighbours, border_value=1)[inside]
            if bone and len(values):
                is_sound &= values <= LONGEST_CARTILAGE_MS
                spacing = self.values.grid.spacing * (1 if is_thin else 100, 1, 1)
                above = ndimage.distance_transform_edt(labels != bone, spacing)[inside]
                below = ndimage.distance_transform_edt(inside | (labels == bone), spacing)[inside]
                height = above / (above + below)
        return Samples(apply_affine(self.values.grid.affine, voxels), values, is_sound, is_border, height)

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Say of each world point whether the map was measured there."""
        voxels = apply_affine(np.linalg.inv(self.values.grid.affine), points).T
        return ndimage.map_coordinates(self._is_covered, voxels, order=0, mode="grid-constant")

    def summarise(self, samples: Samples, chosen: np.ndarray, is_covered: np.ndarray) -> tuple[Figures, str]:
        """Return the figures of a region, and why any are withheld.

        Args:
            chosen: Which of the `samples` lie in the region.
            is_covered: For the mask's own voxels in the region, what `covers` says.
        """
        if not len(is_covered):
            return {}, ""
        inner = chosen & ~samples.is_border
        used = inner & samples.is_sound
        name = self.quantity
        coverage = float(is_covered.mean())
        figures: Figures = {
            f"{name}_coverage": coverage,
            f"{name}_voxels": int(used.sum()),
            f"{name}_failed_voxels": int(np.sum(inner & ~used)),
        }
        figures |= {"map_unit": self.unit} if name == "map" else {f"{name}_border_voxels": int(np.sum(chosen & ~inner))}
        title = {"map": "map values", "t2": "T2", "t2star": "T2*"}[name]
        if coverage < LEAST_COVERAGE:
            return figures, f"no {title}: the map covers only {coverage:.0%} of it"
        if used.sum() < (1 - MOST_FAILED) * inner.sum():
            return figures, f"no {title}: the fit failed in {1 - used.sum() / inner.sum():.0%} of it"
        if used.sum() < LEAST_VOXELS:
            return figures, f"no {title}: only {used.sum()} of the map's voxels lie within it"
        values = samples.values[used]
        if name == "map":
            statistics = {"map_mean": values.mean(), "map_sd": values.std(), "map_median": np.median(values)}
            return figures | {column: float(value) for column, value in statistics.items()}, ""
        figures[f"{name}_ms"] = float(np.median(values))
        height = samples.height[used].round(3)  # a voxel in the very middle is in neither layer
        for layer, own in (("deep", values[height < 0.5]), ("superficial", values[height > 0.5])):
            if len(own) >= LEAST_VOXELS:
                figures[f"{name}_{layer}_ms"] = float(np.median(own))
        return figures, ""


def _are_failed_fits(values: np.ndarray, highest: float) -> np.ndarray:
    """Fitting programs leave a failed voxel far out, at a limit that is the map's highest value, or below zero."""
    if not len(values):
        return np.zeros(0, bool)
    low, median, high = np.percentile(values, (25, 50, 75))
    if low <= 0:  # a signed quantity, whose failures cannot be told by their size
        return np.zeros(len(values), bool)
    is_far = values > max(FAR_OUT * median, high + FAR_OUT * (high - low))
    is_clipped = (values == highest) & (highest > 2 * median)
    return is_far | (values < 0) | (is_clipped & (is_clipped.mean() < CLIPPED_SHARE))
