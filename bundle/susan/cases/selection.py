"""Turn what the user typed as an input into the cases to work on."""

import re
from dataclasses import replace
from pathlib import Path

from susan.cases.case_list import read_case_list
from susan.cases.copies import SLICER_SUFFIX, without_copies
from susan.cases.discovery import discover
from susan.cases.pairing import bids_entities, is_label, is_surely_label, pair_key, role_folder
from susan.errors import ScanError, UsageError
from susan.io.atomic import STATE_FOLDER
from susan.io.case import Case, image_suffix
from susan.io.geometry import PLANES, parse_orientation
from susan.io.read import open_case

LABEL_MAP = "a label map"
CASE_LIST_SUFFIXES = (".csv", ".tsv", ".txt")
OTHER_OUTPUTS = ("_T2map", "_T2starmap", "_regions")  # that lie beside a batch's masks
NO_SCANS = "No scans found. SUSAN reads DICOM, .nii, .nii.gz, .hdr with .img, .mha, .mhd, .nrrd and .nhdr"


def is_case_list(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in CASE_LIST_SUFFIXES


def find_cases(root: Path, *exclude: Path) -> list[Case]:
    """Return the cases of a file, a folder tree or a case list, outside the folders `exclude`."""
    if not root.exists():
        raise UsageError(f"{root} does not exist")
    if is_case_list(root):
        return read_case_list(root, *exclude)
    return without_copies(discover(root, *exclude))


def choose_scans(
    cases: list[Case], series: object = None, echo: int | None = None, orientation: str | None = None
) -> list[Case]:
    """Return all `cases`, with label maps and what `series` does not match marked as skipped.

    Args:
        cases: As `find_cases` gives them.
        series: A number, a plane or a part of the description. A number also chooses a map or a phase image.
        echo: The volume to read, for cases that have none chosen yet.
        orientation: The true axes, for files that have none given yet. It never applies to DICOM.

    Raises:
        UsageError: `echo` or `orientation` is not valid.
    """
    if echo is not None and (type(echo) is not int or echo < 1):
        raise UsageError(f"--echo is a whole number from 1; got {echo!r}")
    axes = parse_orientation(orientation)
    images = {pair_key(case.name) for case in cases if not is_label(case.name)}
    chosen = []
    for case in cases:
        case = replace(case, echo=case.echo or echo, orientation=case.orientation or (axes if is_file(case) else ""))
        if series is not None and _has_number(case, str(series)):
            case = replace(case, is_chosen=True, skipped="" if case.can_be_chosen else case.skipped)
        if not case.skipped and _is_label_map(case, images):
            case = replace(case, skipped=LABEL_MAP)
        if not case.skipped and series is not None and not _matches(case, str(series)):
            case = replace(case, skipped=f"not chosen by --series {series}")
        chosen.append(case)
    return chosen


def is_file(case: Case) -> bool:
    """Return whether the case is an image file, and not DICOM."""
    return not case.frames and bool(image_suffix(case.path))


def label_maps(cases: list[Case]) -> list[Case]:
    """Return the cases that can be label maps: all files but the images of a layout, and a batch's other outputs."""
    cases = [case for case in cases if not (case.skipped or case.frames or case.is_map)]
    cases = [case for case in cases if role_folder(case.name) == "labels" or not case.name.endswith(OTHER_OUTPUTS)]
    if of_studies := [case for case in cases if case.scan]:
        return of_studies
    marked = {case.name for case in cases if is_label(case.name) or case.name.endswith("_seg")}
    keys = set(map(pair_key, marked))
    is_bids = any(bids_entities(name) and is_surely_label(name) for name in marked)

    def is_image(name: str) -> bool:
        return bool(role_folder(name) or pair_key(name) in keys or (is_bids and bids_entities(name)))

    return [case for case in cases if case.name in marked or not is_image(case.name)]


def given_labels(cases: list[Case]) -> list[Case]:
    """Return the label maps in labels/ where there are such, and else those outside the output folders of batches.

    A prediction in a studies folder is none.
    """
    cases = [case for case in cases if not case.is_prediction]

    def is_output(case: Case) -> bool:
        return any((folder / STATE_FOLDER).is_dir() for folder in case.path.parents[: case.name.count("/")])

    in_layout = [case for case in cases if role_folder(case.name) == "labels"]
    return in_layout or [case for case in cases if not is_output(case)] or cases


def _is_label_map(case: Case, images: set[str]) -> bool:
    if is_surely_label(case.name) or (is_label(case.name) and pair_key(case.name) in images):
        return True
    if case.is_dicom_seg or case.path.name.lower().endswith(SLICER_SUFFIX):
        return True
    is_named_as_ours = case.name.endswith(("_seg", "_regions"))
    return is_named_as_ours and any((folder / STATE_FOLDER).is_dir() for folder in case.path.parents)


def _has_number(case: Case, series: str) -> bool:
    """In a file's name, the number must stand between underscores: that of T2map or sub-02 is not its series'."""
    parts = case.name.rpartition("/")[2].split("_") if is_file(case) else [case.series]
    return series.isdecimal() and any(part.isdecimal() and int(part) == int(series) for part in parts)


def _matches(case: Case, series: str) -> bool:
    """By number, by plane, or by a part of the description. For a file, its name stands in for the description."""
    if series.isdecimal():
        numbers = re.findall(r"\d+", case.name) if image_suffix(case.path) else [case.number or 0]
        return int(series) in map(int, numbers)
    if series.lower() not in PLANES:
        return series.casefold() in (case.whole_description or case.name).casefold()
    try:
        return open_case(case)[0].grid.plane == series.lower()
    except ScanError:
        return True  # it may be the wanted one, so its fault must be seen
