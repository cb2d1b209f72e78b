"""Whether a scan is of the kind that a synthesis model learned from."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np

from susan.doubts import Cause, Doubt
from susan.io.volume import Volume
from susan.registration.intensity import TISSUE, remove_shading
from susan.registration.resample import coarsen

PERCENTILES = (10, 30, 50, 70, 90, 99)
SIGNATURE_MM = 1.5
# The mean difference of the percentiles' logarithms from the nearest scan that was trained on. Scans in one sequence
# can differ by nearly this much, so only a very different one is caught.
MAX_SIGNATURE_OFF = 0.2
MAX_SPACING_RATIO = 1.6
# In knees: of the logarithm of the signal of marrow, and of the brightest tissue, over that of cartilage.
MAX_CONTRAST_OFF = (0.35, 0.4)


class TrainingScans(TypedDict):
    """What the scans that a model learned from were like. Its config stores this as "seen"."""

    plane: str
    slice_mm: list[float]  # the least and the greatest spacing
    signatures: list[list[float]]
    contrasts: NotRequired[list[list[float]]]  # where they were knees


def measure_signature(scan: Volume) -> list[float]:
    """Return how the tissue's intensities are spread, whatever their scale and the coil's shading."""
    array = remove_shading(coarsen(scan, SIGNATURE_MM)).array
    return np.log(np.percentile(array[array > TISSUE], PERCENTILES)).round(3).tolist()


def describe_scans(scans: Sequence[tuple[str, float, list[float]]]) -> TrainingScans:
    """Sum up the training scans, from the plane, slice spacing and signature of each."""
    planes, spacings, signatures = zip(*scans, strict=True)
    return TrainingScans(plane=planes[0], slice_mm=[min(spacings), max(spacings)], signatures=list(signatures))


def likeness_doubts(scan: Volume, seen: TrainingScans) -> list[Doubt]:
    """Return a doubt for each way in which `scan` is unlike those `seen` in training."""
    doubts = []
    least, most = seen["slice_mm"]
    spacing = scan.grid.spacing[scan.grid.slice_axis]
    if scan.grid.plane != seen["plane"]:
        doubts.append(f"the scan is {scan.grid.plane}, but the model learned from {seen['plane']} scans")
    if not least / MAX_SPACING_RATIO <= spacing <= most * MAX_SPACING_RATIO:
        nearest = np.clip(spacing, least, most)
        doubts.append(
            f"its slices are {spacing:.2g} mm apart; the nearest that the model learned from is {nearest:.2g}"
        )
    if np.abs(np.subtract(seen["signatures"], measure_signature(scan))).mean(1).min() > MAX_SIGNATURE_OFF:
        doubts.append("its intensities are unlike those that the model learned from: check the sequence")
    return [Doubt(Cause.UNLIKE_TRAINING, text) for text in doubts]


def contrast_doubts(contrast: list[float], seen: list[list[float]]) -> list[Doubt]:
    """Return a doubt unless a knee's `contrast` is near one of those `seen` in training."""
    if not contrast:
        return [Doubt(Cause.UNLIKE_TRAINING, "no knee was found in it, and the model learned from knees")]
    if (np.abs(np.subtract(seen, contrast)) <= MAX_CONTRAST_OFF).all(1).any():
        return []
    text = "its marrow or fluid has another brightness than the model learned from: check the sequence"
    return [Doubt(Cause.UNLIKE_TRAINING, text)]
