"""Make one mask of an exam's series, and judge it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation

from susan.cases.ratings import Rating
from susan.doubts import Cause, Doubt
from susan.errors import ScanError
from susan.io.case import CORRECTED, Case
from susan.io.geometry import Slicing
from susan.io.labels import KNEE_NAMES, are_knee, read_labels
from susan.io.volume import Volume
from susan.knee.exams.alignment import SAME_KNEE_MM, BoneAlignment, align_series
from susan.knee.exams.fusion import Placed, fuse
from susan.knee.exams.series import Series
from susan.knee.shape.template import BONES, FEMUR, TIBIA

PLANE_TRUST = {"sagittal": 1.0, "coronal": 0.25, "axial": 0.06}  # the knee model errs more in these planes
DOUBTED_TRUST = 0.25
# What the first series makes up for in another one, so that it is no doubt about the exam.
MADE_UP_FOR = (Cause.PLANE, Cause.FIELD_OF_VIEW, Cause.CARTILAGE_SIGNAL)
MOST_DIFFERENCE_MM = 1.0  # in a cartilage's thickness; thick cuts of one real scan differ by 0.3 to 0.7
# A knee that lies in its coil stays within these from one series to the next.
STILL_MM = 10.0
STILL_DEGREES = 6.0


@dataclass(eq=False)
class Combined:
    """An exam's one mask.

    Attributes:
        first: The series in whose world space it lies.
        slicing: That of the finest series, where all lie in one plane and so resolve no more than it does.
    """

    mask: Volume
    first: Case
    slicing: Slicing | None
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def combine_series(masks: Sequence[Case]) -> Combined:
    """Align the masks to the first sagittal one, and merge those that show the same knee.

    Raises:
        ScanError: Where no mask shows a femur or a tibia.
    """
    readable, doubts = _read_all(masks)
    first, fixed = next((both for both in readable if both[1].slicing.plane == "sagittal"), readable[0])
    cases = [first]
    parts = [Placed(fixed, dict.fromkeys(BONES, np.eye(4)), _trust(first, fixed))]
    for case, series in readable:
        if case is first:
            continue
        alignment = align_series(series, fixed)
        if reason := _why_another_knee(alignment, series):
            text = f"{case.scan} is left out, since it is another knee than {first.scan} or a mask is wrong: {reason}"
            doubts.append(Doubt(Cause.ALIGNMENT, text))
        else:
            cases.append(case)
            parts.append(Placed(series, alignment.matrices, _trust(case, series)))

    fusion = fuse(parts)
    for difference in fusion.differences:
        if difference.thickness_mm > MOST_DIFFERENCE_MM:
            name = KNEE_NAMES[difference.label - 1]
            both = f"{cases[difference.part].scan} and {first.scan}"
            text = f"{both} disagree on the thickness of the {name} by {difference.thickness_mm:.1f} mm on average"
            doubts.append(Doubt(Cause.ALIGNMENT, text, name))

    slicings = [part.series.slicing for part in parts]
    is_one_plane = len({slicing.plane for slicing in slicings}) == 1
    for case, part in zip(cases, parts, strict=True):
        doubts += _carried_doubts(case, part, is_first=case is first, is_one_plane=is_one_plane)
    finest = min(slicings, key=lambda slicing: slicing.spacing_mm) if is_one_plane else None
    return Combined(fusion.mask, first, finest, doubts, [f"made from {len(cases)} series"])


def _read_all(masks: Sequence[Case]) -> tuple[list[tuple[Case, Series]], list[Doubt]]:
    """Return the masks that show a knee, and a doubt for each of the others."""
    readable = []
    doubts = []
    for mask in masks:
        try:
            readable.append((mask, _read(mask)))
        except ScanError as error:
            doubts.append(Doubt(Cause.FILES, f"{mask.scan} is left out: {error}"))
    if not readable:
        raise ScanError("; ".join(doubt.text for doubt in doubts))
    return readable, doubts


def _read(mask: Case) -> Series:
    if mask.fault:
        raise ScanError(mask.fault)
    if not are_knee(mask.label_names):
        raise ScanError("its labels are not a knee's")
    labels = read_labels(mask, len(KNEE_NAMES))
    series = Series(labels.within(mask.view) if mask.view else labels, mask.slicing)
    if not {FEMUR, TIBIA} & series.samples.keys():
        raise ScanError("its mask has neither femur nor tibia")
    return series


def _why_another_knee(alignment: BoneAlignment, series: Series) -> str:
    """Return nothing for one knee. Look-alikes can pass for one in thick slices, but do not also lie in one pose."""
    if not np.isfinite(alignment.residual_mm):
        return "they show too little of the same bones"
    apart = f"once aligned, their bones lie {alignment.residual_mm:.2f} mm apart"
    if not alignment.is_same_knee:
        return f"{apart}, and one knee's at most {alignment.limit_mm:.2f} mm"
    if alignment.residual_mm > min(SAME_KNEE_MM) and _has_moved(alignment, series):
        return f"{apart}, and they lay in different poses"
    return ""


def _has_moved(alignment: BoneAlignment, series: Series) -> bool:
    for bone in {FEMUR, TIBIA} & series.samples.keys():
        matrix = alignment.matrices[bone]
        middle = series.samples[bone].mean(0)
        degrees = np.degrees(Rotation.from_matrix(matrix[:3, :3]).magnitude())
        if degrees > STILL_DEGREES or np.linalg.norm(apply_affine(matrix, middle) - middle) > STILL_MM:
            return True
    return False


def _open_doubts(case: Case) -> Sequence[Doubt]:
    """Return a series' doubts, unless a person has corrected or accepted its mask."""
    return () if case.verdict == CORRECTED or case.rating == Rating.ACCEPTED else case.doubts


def _trust(case: Case, series: Series) -> dict[int, float]:
    """Return how much a series counts for each bone, beyond what its slices and its field of view decide."""
    trust = dict.fromkeys(BONES, 1.0)
    if case.verdict != CORRECTED:
        trust |= dict.fromkeys((FEMUR, TIBIA), PLANE_TRUST[series.slicing.plane])
    if any(doubt.cause not in (Cause.PLANE, Cause.FIELD_OF_VIEW) for doubt in _open_doubts(case)):
        return {bone: DOUBTED_TRUST * share for bone, share in trust.items()}
    return trust


def _carried_doubts(case: Case, part: Placed, is_first: bool, is_one_plane: bool) -> list[Doubt]:
    """Return those doubts of a series that the others do not make up for, under the series' name."""
    carried = []
    for doubt in _open_doubts(case):
        is_made_up_for = not is_one_plane if doubt.cause == Cause.PLANE else doubt.cause in MADE_UP_FOR and not is_first
        if not is_made_up_for:
            place = tuple(apply_affine(part.matrices[FEMUR], doubt.place).tolist()) if doubt.place else ()
            carried.append(replace(doubt, text=f"{case.scan}: {doubt.text}", place=place))
    return carried
