"""Make named cases of DICOM files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from susan.cases.dicom_groups import Series, group_series
from susan.cases.image_files import mark_skipped
from susan.cases.pairing import is_label
from susan.doubts import Cause, Doubt
from susan.io.case import NIFTI_SUFFIXES, Case
from susan.io.content import Content
from susan.io.dicom.headers import SCREEN_CAPTURE, Instance, text_digest
from susan.io.geometry import MIN_SLICES


def dicom_cases(instances: Sequence[Instance], root: Path, base: Path) -> list[Case]:
    """Return a case for each series and each mask. `base` is the input `root`, or its folder if it is a file."""
    masks = [one for one in instances if _is_mask(one)]
    groups = group_series(one for one in instances if not _is_mask(one))
    per_folder = Counter(series.folder for series in groups)
    per_number = Counter((series.folder, series.members[0].number) for series in groups)
    beside_others = root != base and any(path != root and path.suffix == root.suffix for path in base.iterdir())
    cases = []
    for series in groups:
        first = series.members[0]
        name = folder_name(series.folder, base)
        if per_folder[series.folder] > 1 or beside_others:
            name += f"_{first.number or 0}"
        if per_number[series.folder, first.number] > 1:  # a count would pass to another series when one is added
            places = "" if first.series else repr(min((frame.position for frame in series.frames), default=None))
            name += "_" + text_digest(first.study + first.series + places)[:8]
        cases.append(_series_case(name, series.folder if root == base else root, series))
    return _number(cases) + [_mask_case(mask, base) for mask in masks if mask.path == root or not _is_copy(mask)]


def folder_name(folder: Path, base: Path) -> str:
    return (base.name or "series") if folder == base else folder.relative_to(base).as_posix()


def _series_case(name: str, path: Path, series: Series) -> Case:
    scans = _scans(series.members)
    first = (scans or series.members)[0]
    is_mr = first.modality in ("MR", "")
    case = Case(
        name,
        path,
        frames=tuple(frame for member in scans for frame in member.frames),
        person=first.patient or first.study or text_digest(str(series.folder)),
        visit=first.study or text_digest(first.date[:8] or str(series.folder)),
        date=first.date,
        series="" if first.number is None else str(first.number),
        side=first.side,
        number=first.number,
        description=first.description,
        whole_description=first.whole_description,
        skipped="" if scans else first.skipped or SCREEN_CAPTURE,
        fault=next((member.fault for member in scans if member.fault), ""),
        doubts=() if is_mr else (Doubt(Cause.MODALITY, f"the modality is {first.modality}, not MR"),),
    )
    if scans and first.is_named_localiser:
        return replace(case, skipped="a localiser, by its description", can_be_chosen=True)
    contents = {frame.content for frame in case.frames}
    return mark_skipped(case, max(contents)) if contents and not min(contents).is_anatomy else case


def _scans(members: Sequence[Instance]) -> list[Instance]:
    """Return the files that hold slices. Secondary captures do only as a map, or as a whole volume of their own."""
    images = [member for member in members if not member.skipped]
    if all(member.is_capture for member in images):
        return images if len({frame.position for one in images for frame in one.frames}) >= MIN_SLICES else []
    return [one for one in images if not one.is_capture or one.frames[0].content is Content.MAP]


def _number(cases: Sequence[Case]) -> list[Case]:
    """Give each person a subject, and each study and side an exam, in the order of the cases.

    One person's exams are numbered in the order of their dates.
    """
    people: dict[str, int] = {}
    for case in cases:
        people.setdefault(case.person, len(people) + 1)
    exams: dict[tuple[str, str, str], int] = {}
    for case in sorted(cases, key=lambda case: (people[case.person], case.date)):
        exams.setdefault((case.person, case.visit, case.side), len(exams) + 1)
    return [
        replace(
            case,
            subject=f"subject-{people[case.person]:03}",
            exam=f"exam-{exams[case.person, case.visit, case.side]:03}",
            subject_is_numbered=True,
            exam_is_numbered=True,
        )
        for case in cases
    ]


def _is_mask(instance: Instance) -> bool:
    return instance.is_our_mask or (instance.modality == "SEG" and is_label(instance.path.stem))


def _is_copy(mask: Instance) -> bool:
    return any(mask.path.with_name(mask.path.stem + suffix).exists() for suffix in NIFTI_SUFFIXES)


def _mask_case(mask: Instance, base: Path) -> Case:
    """A mask keeps its file's name only where that is a mask's. An archive may have named it after the patient."""
    if is_label(mask.path.stem):
        name = mask.path.relative_to(base).with_suffix("").as_posix()
    else:
        name = folder_name(mask.path.parent, base) + "_seg"
    return Case(name, mask.path, is_dicom_seg=True)
