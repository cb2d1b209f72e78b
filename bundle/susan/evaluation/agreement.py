"""How well a measurement from masks agrees with the same from references."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from susan.knee.morphometry.measures import ALL, MeasureRow

MEASURES = {"thickness_mm": "Thickness (mm)", "volume_mm3": "Volume (mm³)"}
GROUP = ("measure", "label", "region", "slice_mm", "method")
LIMIT = 1.96  # standard deviations of the differences


class Agreement(NamedTuple):
    cases: int
    reference_mean: float = math.nan
    bias: float = math.nan  # the mean of mask minus reference
    low: float = math.nan  # the limits of agreement
    high: float = math.nan
    slope: float = math.nan  # of mask on reference: below 1, the masks shrink real differences
    icc: float = math.nan


def measure_agreement(reference: np.ndarray, mask: np.ndarray) -> Agreement:
    """Return Bland and Altman's figures, and ICC(2,1): two-way, absolute agreement, for single measurements."""
    count = len(reference)
    differences = mask - reference
    if not count:
        return Agreement(0)
    bias = float(differences.mean())
    found = Agreement(count, float(reference.mean()), bias)
    if count < 2:
        return found
    variance = float(differences.var(ddof=1))
    found = found._replace(low=bias - LIMIT * variance**0.5, high=bias + LIMIT * variance**0.5)
    if count < 3 or not np.ptp(reference):
        return found
    # Mean squares between cases, between the two raters, and of the error.
    cases = float((mask + reference).var(ddof=1)) / 2
    raters = count * bias**2 / 2
    error = variance / 2
    icc = (cases - error) / (cases + error + 2 * (raters - error) / count)
    return found._replace(slope=float(np.cov(reference, mask)[0, 1] / reference.var(ddof=1)), icc=icc)


def pair_measures(reference: Sequence[MeasureRow], mask: Sequence[MeasureRow]) -> list[MeasureRow]:
    """Return a row for each figure that the reference has. "mask" is None where the mask has none."""
    ours = {(row["label"], row["region"]): row for row in mask}
    return [
        {"measure": name, "label": row["label"], "region": row["region"], "slice_mm": round(row["slice_mm"], 1)}
        | {"reference": row[name], "mask": ours.get((row["label"], row["region"]), {}).get(name)}
        for row in reference
        for name in MEASURES
        if row.get(name)
    ]


def tabulate_agreement(pairs: Sequence[MeasureRow]) -> list[MeasureRow]:
    """Return a row for each `GROUP`, and also rows over all slice spacings where there are several."""
    groups = defaultdict(list)
    has_one_spacing = len({row["slice_mm"] for row in pairs}) == 1
    for row in pairs:
        spacings = [row["slice_mm"]] if has_one_spacing else [ALL, row["slice_mm"]]
        for spacing in spacings:
            groups[tuple((row | {"slice_mm": spacing})[key] for key in GROUP)].append(row)
    rows = []
    for key in sorted(groups, key=lambda key: (*key[:3], math.inf if key[3] == ALL else key[3])):
        measured = [row for row in groups[key] if row["mask"] is not None]
        found = measure_agreement(*(np.array([row[side] for row in measured]) for side in ("reference", "mask")))
        counts = {"subjects": len({row["subject"] for row in measured}), "unmeasured": len(groups[key]) - len(measured)}
        rows.append(dict(zip(GROUP, key, strict=True)) | counts | found._asdict())
    return rows
