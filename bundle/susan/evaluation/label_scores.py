"""All the scores of one mask."""

from collections.abc import Iterable

import numpy as np

from susan.analysis.metrics import score, voe
from susan.io.volume import Volume
from susan.knee.morphometry.compartments import central_slices


def score_labels(predicted: np.ndarray, reference: Volume, labels: Iterable[int]) -> dict[int, dict[str, float]]:
    """Return the scores of each label by name. A knee's cartilages also have "central_voe"."""
    truth = np.ascontiguousarray(reference.array)  # arrays in two orders of memory are slow to compare
    predicted = np.ascontiguousarray(predicted)
    found = {label: score(predicted == label, truth == label, reference.grid.spacing)._asdict() for label in labels}
    ours, theirs = (one.in_slice_order("sagittal") for one in (Volume(predicted, reference.grid), reference))
    for label, cuts in central_slices(reference).items():
        if label in found:
            found[label]["central_voe"] = voe(ours[cuts] == label, theirs[cuts] == label)
    return found
