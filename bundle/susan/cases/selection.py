"""Turn what the user typed as an input into the cases to work on."""

import re
from dataclasses import replace
from pathlib import Path

from susan.cases.case_list import read_case_list
from susan.cases.copies import SLICER_SUFFIX, without_copies
from susan.cases.discovery import discover
from susan.cases.pairing import is_label, pair_key, role_folder
from susan.errors import ScanError, UsageError
from susan.io.atomic import STATE_FOLDER
from susan.io.case import Case, image_suffix
from susan.io.geometry import PLANES
from susan.io.read import open_case

LABEL_MAP = "a label map"
NO_SCANS = "No scans found. SUSAN reads DICOM, .nii, .nii.gz, .mha, .mhd, .nrrd and .nhdr"


def is_case_list(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".csv"


def find_cases(root: Path, *exclude: Path) -> list[Case]:
    """The cases of a file, a folder tree or a case list, outside the folders `exclude`."""
    if not root.exists():
        raise UsageError(f"{root} does not exist")
    if is_case_list(root):
        return read_case_list(root, *exclude)
    return without_copies(discover(root, *exclude))


def choose_scans(cases: list[Case], series: object = None, echo: int | None = None) -> list[Case]:
    """Mark as skipped what `series` does not match, and label maps: those of a layout, and our own masks."""
    if echo is not None and (type(echo) is not int or echo < 1):
        raise UsageError(f"--echo is a whole number from 1; got {echo!r}")
    images = {pair_key(case.name) for case in cases if not is_label(case.name)}
    chosen = []
    for case in cases:
        skipped = case.skipped
        if not skipped and _is_label_map(case, images):
            skipped = LABEL_MAP
        if not skipped and series is not None and not _matches(case, str(series)):
            skipped = f"not chosen by --series {series}"
        chosen.append(replace(case, skipped=skipped, echo=case.echo or echo))
    return chosen


def label_maps(cases: list[Case]) -> list[Case]:
    cases = [case for case in cases if not case.skipped and not case.frames]
    if of_studies := [case for case in cases if case.scan]:
        return of_studies
    marked = {case.name for case in cases if is_label(case.name) or case.name.endswith("_seg")}
    keys = set(map(pair_key, marked))
    return [
        case for case in cases if case.name in marked or not (role_folder(case.name) or pair_key(case.name) in keys)
    ]


def given_labels(cases: list[Case]) -> list[Case]:
    """Of label maps, those in labels/ where there are such, and else those outside the output folders of batches.

    A prediction in a studies folder is none.
    """
    cases = [case for case in cases if not case.is_prediction]

    def is_output(case: Case) -> bool:
        return any((folder / STATE_FOLDER).is_dir() for folder in case.path.parents[: case.name.count("/")])

    in_layout = [case for case in cases if role_folder(case.name) == "labels"]
    return in_layout or [case for case in cases if not is_output(case)] or cases


def _is_label_map(case: Case, images: set[str]) -> bool:
    if role_folder(case.name) == "labels" or (is_label(case.name) and pair_key(case.name) in images):
        return True
    if case.path.name.lower().endswith(SLICER_SUFFIX):
        return True
    return case.name.endswith("_seg") and any((folder / STATE_FOLDER).is_dir() for folder in case.path.parents)


def _matches(case: Case, series: str) -> bool:
    """By number, by plane, or by a part of the description. For a file, its name stands in for the description."""
    if series.isdecimal():
        numbers = re.findall(r"\d+", case.name) if image_suffix(case.path) else [case.number or 0]
        return int(series) in map(int, numbers)
    if series.lower() not in PLANES:
        return series.casefold() in (case.description or case.name).casefold()
    try:
        return open_case(case)[0].grid.plane == series.lower()
    except ScanError:
        return True  # it may be the wanted one, so its fault must be seen
