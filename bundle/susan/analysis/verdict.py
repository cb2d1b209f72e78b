"""Reasons to doubt a mask or a training run, found without any label of the target contrast."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from susan.analysis.anatomy import Structure, measure_structure
from susan.doubts import Cause, Doubt

VOLUME_MARGIN = 2.0  # fields of view and people differ: only half the least or twice the most seen is a doubt
MIN_CERTAINTY = 0.75
MAX_REMOVED = 0.1  # of the mask; clean-up that takes more may have taken anatomy
NEGATIVE = -0.2  # correlation of x and F(x)
MIN_AGREEMENT = 0.5
MIN_CONTRAST = 0.2  # of F(x), in standard deviations of x
SHARE_MARGIN = 4.0  # a label's share of the target slices against its share of the source slices
LEAST_ATLASES = 3
MIN_ATLAS_AGREEMENT = 0.6


class Expected(TypedDict):
    """What the labelled scans show of one structure."""

    least_ml: float
    most_ml: float
    pieces: int


def summarise_structure(seen: Sequence[Structure]) -> Expected:
    """Return what to expect of a structure, from how it was `seen` in each labelled scan."""
    volumes = [structure.volume_ml for structure in seen]
    pieces = int(np.percentile([structure.pieces for structure in seen], 90, method="higher"))
    return Expected(least_ml=round(min(volumes), 3), most_ml=round(max(volumes), 3), pieces=max(pieces, 1))


def anatomy_doubts(
    mask: np.ndarray, spacing: np.ndarray, names: Sequence[str], expected: Sequence[Expected]
) -> list[Doubt]:
    """Return a doubt for each label that is missing, is far from its `expected` volume, or has too many pieces."""
    doubts = []
    for label, name in enumerate(names, 1):
        if not (mask == label).any():
            doubts.append(Doubt(Cause.ANATOMY, f"no {name} found", name))
        elif expected:
            found = measure_structure(mask, spacing, label)
            usual = expected[label - 1]
            if not usual["least_ml"] / VOLUME_MARGIN <= found.volume_ml <= usual["most_ml"] * VOLUME_MARGIN:
                span = f"{usual['least_ml']:.3g} to {usual['most_ml']:.3g} ml"
                text = f"{name} is {found.volume_ml:.3g} ml, against {span} in the labelled scans"
                doubts.append(Doubt(Cause.ANATOMY, text, name))
            if found.pieces > usual["pieces"]:
                text = f"{name} is in {found.pieces} pieces, not {usual['pieces']} (both sides in one scan?)"
                doubts.append(Doubt(Cause.ANATOMY, text, name))
    return doubts


def certainties(probabilities: np.ndarray) -> list[float]:
    """Return the Dice that the network expects of each label, from probabilities with the class first.

    A label that is missing gets 1.
    """
    sums = np.zeros((len(probabilities) - 1, 3))
    for part in probabilities.swapaxes(0, 1):
        for total, one, chosen in zip(sums, part[1:], part[1:] == part.max(0), strict=True):
            total += one[chosen].sum(), np.count_nonzero(chosen), one.sum()
    return [2 * hits / (chosen + expected) if chosen else 1.0 for hits, chosen, expected in sums.tolist()]


def certainty_doubts(found: Sequence[float], names: Sequence[str], least: Sequence[float] | None = None) -> list[Doubt]:
    """Return a doubt that names the labels whose certainty is under their limit in `least`, if there are any."""
    limits = least or [MIN_CERTAINTY] * len(names)
    unsure = [name for name, certainty, limit in zip(names, found, limits, strict=False) if certainty < limit]
    return [Doubt(Cause.UNSURE, f"the network is unsure of {', '.join(unsure)}", unsure[0])] if unsure else []


def collapse_doubts(signs: Mapping[str, float], names: Sequence[str]) -> list[str]:
    """Say why a run seems to have collapsed, from a validation's `signs`. See docs/reference/training.md."""
    reasons = []
    if signs.get("correlation", 1) < NEGATIVE and signs["agreement"] < MIN_AGREEMENT:
        reasons.append(
            f"translations are a photographic negative (correlation {signs['correlation']:.2f}), "
            f"and the two networks disagree on the target masks (Dice {signs['agreement']:.2f})"
        )
    if signs.get("contrast", 1) < MIN_CONTRAST:
        reasons.append("translations are almost blank")
    for name in names:
        ratio = signs.get(f"share {name}", 1)
        if not 1 / SHARE_MARGIN <= ratio <= SHARE_MARGIN:
            reasons.append(f"{name} covers {ratio:.2f} times as much of the masks as of the labels")
    return [f"training collapsed or ended too early: {'; '.join(reasons)}"] if reasons else []


def atlas_doubts(agreements: Sequence[float], names: Sequence[str], registered: int, atlases: int) -> list[Doubt]:
    """Return a doubt where too few atlases were registered, or where they disagree.

    `agreements` has each label's Dice between the mask and the mean atlas that was registered.
    """
    if registered < max(LEAST_ATLASES, atlases / 2):
        text = f"too few registered atlases ({registered} of {atlases}) to check the mask by their agreement"
        return [Doubt(Cause.UNSURE, text)]
    unsure = [name for name, found in zip(names, agreements, strict=True) if found < MIN_ATLAS_AGREEMENT]
    return [Doubt(Cause.UNSURE, f"the atlases disagree on {', '.join(unsure)}", unsure[0])] if unsure else []
