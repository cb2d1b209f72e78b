"""Signs that adapting made a knee model worse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from susan.analysis.metrics import dice
from susan.doubts import Doubt

MAX_SIMULATED_LOSS = 0.03  # of any label's Dice
MAX_SIMULATED_LOSS_LABELLED = 0.1  # the same, in a run with labelled scans
MAX_LABELLED_LOSS = 0.01  # of any label's Dice on those scans
BY_HAND = 0.85  # a corrected mask agrees with the model that it began from far better than two people do
MIN_BONE_AGREEMENT = 0.9  # Dice with a starting mask that raised no doubt
MIN_CARTILAGE_AGREEMENT = 0.7
MAX_MISFIT_GROWTH_MM = 0.2


@dataclass
class Segmentation:
    """What one model makes of one scan."""

    mask: np.ndarray
    doubts: Sequence[Doubt]
    misfit_mm: Sequence[float]  # of femur and tibia


def simulated_harms(
    names: Sequence[str], before: Sequence[float], after: Sequence[float], limit: float = MAX_SIMULATED_LOSS
) -> list[str]:
    """Describe each label whose Dice on simulated knees fell by more than `limit`."""
    return [
        f"Dice of the {name} on simulated knees fell from {old:.2f} to {new:.2f}"
        for name, old, new in zip(names, before, after, strict=True)
        if new < old - limit
    ]


def labelled_harms(
    names: Sequence[str],
    simulated_before: Sequence[float],
    simulated_after: Sequence[float],
    before: Sequence[float],
    after: Sequence[float],
) -> list[str]:
    """Describe each label whose Dice fell, on simulated knees or on the user's labelled scans.

    People draw otherwise than the simulator, so learning their masks may cost more on simulated knees.
    """
    return simulated_harms(names, simulated_before, simulated_after, MAX_SIMULATED_LOSS_LABELLED) + [
        f"Dice of the {name} on the labelled scans fell from {old:.2f} to {new:.2f}"
        for name, old, new in zip(names, before, after, strict=True)
        if new < min(old, BY_HAND) - MAX_LABELLED_LOSS
    ]


def scan_harms(names: Sequence[str], before: Segmentation, after: Segmentation) -> list[str]:
    """Describe how the mask of an unlabelled scan became worse.

    A mask that was doubtful anyway is free to change, as long as it stays as near a knee's shape.
    """
    harms = []
    if (np.array(after.misfit_mm) > np.add(before.misfit_mm, MAX_MISFIT_GROWTH_MM)).any():
        harms.append("the bones of a scan became less like a knee's")
    if not before.doubts:
        if after.doubts:
            harms.append(f"a scan that was ok became doubtful ({after.doubts[0]})")
        for label, name in enumerate(names, 1):
            agreement = dice(before.mask == label, after.mask == label)
            is_bone = label % 2 == 1
            if agreement < (MIN_BONE_AGREEMENT if is_bone else MIN_CARTILAGE_AGREEMENT):
                harms.append(f"the {name} of a scan that was ok changed much (Dice {agreement:.2f} with before)")
    return harms
