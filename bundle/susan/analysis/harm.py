"""Signs that adapting made a knee model worse, found without any label of the user's scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from susan.analysis.metrics import dice

MAX_SIMULATED_LOSS = 0.03  # of any label's Dice
MIN_AGREEMENT = (0.9, 0.7)  # for a bone and a cartilage, with a starting mask that raised no doubt
MAX_MISFIT_GROWTH_MM = 0.2


@dataclass
class Result:
    """What one model makes of one scan."""

    mask: np.ndarray
    doubts: Sequence[str]
    misfit_mm: Sequence[float]  # of femur and tibia


def simulated_harms(names: Sequence[str], before: Sequence[float], after: Sequence[float]) -> list[str]:
    return [
        f"Dice of the {name} on simulated knees fell from {old:.2f} to {new:.2f}"
        for name, old, new in zip(names, before, after, strict=True)
        if new < old - MAX_SIMULATED_LOSS
    ]


def scan_harms(names: Sequence[str], before: Result, after: Result) -> list[str]:
    """A mask that was doubtful anyway is free to change, as long as it stays as near a knee's shape."""
    harms = []
    if (np.array(after.misfit_mm) > np.add(before.misfit_mm, MAX_MISFIT_GROWTH_MM)).any():
        harms.append("the bones of a scan became less like a knee's")
    if not before.doubts:
        harms += [f"a scan that was ok became doubtful ({after.doubts[0]})"] if after.doubts else []
        for label, name in enumerate(names, 1):
            if (agreement := dice(before.mask == label, after.mask == label)) < MIN_AGREEMENT[label % 2 == 0]:
                harms.append(f"the {name} of a scan that was ok changed much (Dice {agreement:.2f} with before)")
    return harms
