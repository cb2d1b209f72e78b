"""Add reasons to doubt a mask to "doubts"."""

from collections.abc import Sequence
from typing import Any

from monai.transforms import Transform

from susan.analysis.verdict import Expected, anatomy_doubts, certainties, certainty_doubts
from susan.doubts import Cause, Doubt
from susan.transforms.load_scan import current_grid


class DoubtCertaintyd(Transform):
    """Adds to "doubts" where the network is unsure of a label, and leaves each label's figure in "certainty".

    "pred" holds class probabilities.

    Args:
        names: The names of labels 1 to N.
        least: The lowest certainty that raises no doubt, for each label. The default is `MIN_CERTAINTY`.
    """

    def __init__(self, names: Sequence[str], least: Sequence[float] | None = None) -> None:
        self.names = names
        self.least = least

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        found = certainties(data["pred"].cpu().numpy())
        doubts = certainty_doubts(found, self.names, self.least)
        return data | {"certainty": found, "doubts": data.get("doubts", []) + doubts}


class DoubtAnatomyd(Transform):
    """Adds to "doubts" where a label is missing, or the mask is unlike those of the labelled scans.

    "pred" is a mask on the scan's grid.

    Args:
        names: The names of labels 1 to N.
        expected: The volumes and pieces of each label in the labelled scans. Without any, they are not checked.
        planes: The planes of the labelled scans. Without any, every plane will do.
    """

    def __init__(self, names: Sequence[str], expected: Sequence[Expected], planes: Sequence[str]) -> None:
        self.names = names
        self.expected = expected
        self.planes = planes

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        grid = current_grid(data["pred"])
        doubts = []
        if self.planes and grid.plane not in self.planes:
            text = f"the scan is {grid.plane}, but the model learned from {' and '.join(self.planes)} labels"
            doubts.append(Doubt(Cause.UNLIKE_TRAINING, text))
        doubts += anatomy_doubts(data["pred"].as_tensor()[0].numpy(), grid.spacing, self.names, self.expected)
        return data | {"doubts": data.get("doubts", []) + doubts}
