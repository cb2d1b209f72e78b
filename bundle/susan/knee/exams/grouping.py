"""Gather a batch's masks into exams, each one knee on one visit, and name those."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from susan.errors import ScanError
from susan.io.case import Case
from susan.io.labels import read_labels
from susan.io.volume import Volume
from susan.knee.exams.alignment import align_bones
from susan.knee.shape.template import FEMORAL_CARTILAGE, TIBIAL_CARTILAGE

OVERLAP_MM = 40.0  # between the middles of two series' joints; those of a person's two knees lie twice as far apart
ExamKey = tuple[str, str, str]


@dataclass(eq=False)
class Exam:
    """The masks of one knee on one visit. The first one states the exam's subject, name and side."""

    masks: list[Case]

    @property
    def key(self) -> ExamKey:
        return exam_key(self.masks[0])


def exam_key(mask: Case) -> ExamKey:
    """Return what tells a mask's exam from all others. A mask of no known subject is an exam by itself."""
    return (mask.subject, mask.exam.lower(), mask.side) if mask.subject else ("", mask.scan, "")


def group_exams(masks: Sequence[Case]) -> list[Exam]:
    """Return the exams of a batch's masks. A mask with no side joins the knee of its visit that it overlaps."""
    exams: dict[ExamKey, Exam] = {}
    knees: dict[tuple[str, str], list[Exam]] = defaultdict(list)
    for mask in sorted(masks, key=lambda mask: not mask.side):
        visit = (mask.subject, mask.visit)
        exam = None if mask.side or not mask.subject else _find_overlapped(mask, knees[visit])
        exam = exam or exams.setdefault(exam_key(mask), Exam([]))
        if mask.side and not exam.masks:
            knees[visit].append(exam)
        exam.masks.append(mask)
    return list(exams.values())


def name_exams(exams: Sequence[Exam], earlier: Mapping[ExamKey, str]) -> list[str]:
    """Return a case name for each exam: its series' common folder, with more where exams would share that.

    Args:
        earlier: The names that exams already have in the output folder, and keep.
    """
    names = {exam.key: exam.masks[0].scan for exam in exams if not exam.masks[0].subject} | dict(earlier)
    taken = {name.casefold() for name in names.values()}
    choices = {exam.key: _possible_names(exam) for exam in exams if exam.key not in names}
    wanted = Counter(name.casefold() for own in choices.values() for name in own)
    for key, own in choices.items():
        numbered = (f"{own[-1]}_{number}" for number in range(1, len(taken) + 2))
        unshared = [name for name in own if wanted[name.casefold()] == 1]
        names[key] = next(name for name in (*unshared, *numbered) if name.casefold() not in taken)
        taken.add(names[key].casefold())
    return [names[exam.key] for exam in exams]


def _possible_names(exam: Exam) -> list[str]:
    """Return the names that an exam may have, the shortest first."""
    first = exam.masks[0]
    folder = posixpath.commonpath([posixpath.dirname(mask.scan) for mask in exam.masks])
    spelled = posixpath.join(folder, re.sub(r"[^\w-]+", "_", f"{first.subject} {first.exam}".strip()))
    sides = ["", f"_{first.side}"] if first.side else [""]
    return [name + side for name in (folder, spelled) if name for side in sides]


def _find_overlapped(mask: Case, knees: Sequence[Exam]) -> Exam | None:
    """Return the knee in whose place a mask lies. Where each was centred in the scanner, the bones decide."""
    if not knees:
        return None
    try:
        own = read_labels(mask)
        others = {knee: read_labels(knee.masks[0]) for knee in knees}
    except ScanError:  # the exam's row will say so
        return None
    near = [knee for knee in knees if np.linalg.norm(_joint_middle(others[knee]) - _joint_middle(own)) < OVERLAP_MM]
    if len(near) > 1:
        return min(near, key=lambda knee: align_bones(own, others[knee]).residual_mm)
    return near[0] if near else None


def _joint_middle(mask: Volume) -> np.ndarray:
    voxels = np.argwhere((mask.array == FEMORAL_CARTILAGE) | (mask.array == TIBIAL_CARTILAGE))
    return apply_affine(mask.grid.affine, voxels.mean(0)) if len(voxels) else np.full(3, np.nan)
