"""Settings that follow from the labelled scans, so that a user need set none."""

from itertools import chain, zip_longest

import numpy as np

from susan.analysis.verdict import Expected, summarise_structure
from susan.io.geometry import PLANES
from susan.training.cohort import Cohort, Member

PIXELS_ACROSS_THINNEST = 5
SLICE_PIXELS = (112, 256)  # along a slice's longer side: fewer lose the outline, more are too slow without a GPU
PATCH_SHARE = 0.8  # of that side
PATCH_PIXELS = (64, 192)


def planned_pixel_mm(cohort: Cohort) -> float:
    """Return a pixel size that is fine enough for the thinnest structure, and no finer than the scans are."""
    wanted = np.median([member.thinnest_mm for member in cohort.source]) / PIXELS_ACROSS_THINNEST
    native = np.median([member.grid.spacing[1:].min() for member in cohort.source])
    coarsest, finest = (_field_of_view_mm(cohort) / pixels for pixels in SLICE_PIXELS)
    return round(float(max(native, np.clip(wanted, finest, coarsest))), 3)


def planned_patch(cohort: Cohort, pixel_mm: float) -> int:
    """Return the side of a training patch, which is most of a slice in whole multiples of 16 pixels."""
    return int(np.clip(16 * round(PATCH_SHARE * _field_of_view_mm(cohort) / pixel_mm / 16), *PATCH_PIXELS))


def planned_planes(cohort: Cohort, count: int) -> list[str]:
    """Return the planes of `count` simulated knees.

    Each plane comes once, so that the model forgets none. The rest follow the planes of the target scans in proportion.
    """
    planes = sorted(member.grid.plane for member in cohort.target)
    rest = count - len(PLANES)
    return [*PLANES, *(planes[int((index + 0.5) * len(planes) / rest)] for index in range(rest))]


def varied_targets(cohort: Cohort, count: int) -> list[Member]:
    """Return up to `count` target scans, with one of each protocol before a second of any.

    Protocols are told apart by their plane and voxel size.
    """
    protocols: dict[tuple, list[Member]] = {}
    for member in sorted(cohort.target, key=lambda member: member.digest):
        protocols.setdefault((member.grid.plane, *member.grid.spacing.round(1)), []).append(member)
    commonest_first = sorted(protocols.values(), key=len, reverse=True)
    return [member for member in chain(*zip_longest(*commonest_first)) if member][:count]


def expected_anatomy(cohort: Cohort) -> list[Expected]:
    """Return what each label's structure looks like in the source scans, for verdicts to compare masks with."""
    by_label = zip(*(member.structures for member in cohort.source), strict=True)
    return [summarise_structure([structure for structure in seen if structure.pieces]) for seen in by_label]


def _field_of_view_mm(cohort: Cohort) -> float:
    return float(np.median([(member.grid.spacing * member.grid.shape)[1:].max() for member in cohort.source]))
