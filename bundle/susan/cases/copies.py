"""Keep a mask's copies in other formats in step with it, and never overwrite one that the user has edited."""

import hashlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from susan.cases.records import FORMAT, name_digest, read_record, record_path
from susan.io.atomic import STATE_FOLDER, write_bytes, write_json
from susan.io.case import Case, file_digest

MASK_SUFFIX = "_seg.nii.gz"
SLICER_SUFFIX = ".seg.nrrd"
RELAXATION_SUFFIXES = {"t2": "_T2map.nii.gz", "t2star": "_T2starmap.nii.gz"}


def update_copies(
    folder: Path, case: str, formats: Collection[str], encode: Callable[[set[str]], dict[str, bytes]]
) -> list[str]:
    """Write a case's mask in those `formats`, and in those of earlier calls, where the files are out of date.

    Args:
        encode: Gives the files of some formats, by their suffixes.

    Returns:
        The names of the files that are left as they are, because they are not ours.
    """
    path = _record_path(folder, case)
    mask = folder / (case + MASK_SUFFIX)
    record = read_record(path) or {"formats": [], "mask": None, "files": {}, "replaces": {}}
    wanted = {*formats, *record["formats"]}
    if not wanted:
        return []

    def digest_of(suffix: str) -> str | None:
        return _digest(folder / (case + suffix))

    def is_ours(suffix: str) -> bool:
        return digest_of(suffix) in (None, record["files"].get(suffix), record["replaces"].get(suffix))

    # A DICOM segmentation also depends on the scan's files, and the names on the model.
    made_from = read_record(record_path(folder, case + MASK_SUFFIX)).get("key")
    files = record["files"]
    source = [_digest(mask), made_from] if mask.exists() else None
    is_whole = all(digest_of(suffix) == digest or not is_ours(suffix) for suffix, digest in files.items())
    if not (is_whole and source == record["mask"] and wanted == set(record["formats"])):
        contents = encode(wanted) if source else {}
        ours = {suffix: digest_of(suffix) for suffix in files | contents if is_ours(suffix)}
        files = {suffix: hashlib.sha256(content).hexdigest() for suffix, content in contents.items()}
        # As for a mask, the record goes first and names the old files too.
        record = {"format": FORMAT, "formats": sorted(wanted), "mask": source, "files": files, "replaces": ours}
        write_json(path, record)
        for suffix in ours:
            if suffix in contents:
                write_bytes(folder / (case + suffix), contents[suffix])
            else:
                (folder / (case + suffix)).unlink(missing_ok=True)
    return [case + suffix for suffix in files if not is_ours(suffix)]


def without_copies(cases: list[Case]) -> list[Case]:
    """Keep only one of a batch's mask and its Slicer file: the one that was edited, or else the mask.

    If both were edited, both are kept.
    """
    dropped = set()
    paths = {case.path for case in cases}
    for path in (path for path in paths if path.name.endswith(SLICER_SUFFIX)):
        for folder in path.parents:
            case = path.relative_to(folder).as_posix().removesuffix(SLICER_SUFFIX)
            mask = folder / (case + MASK_SUFFIX)
            record = read_record(_record_path(folder, case))
            if record and mask in paths:
                if _is_as_written(path, record):
                    dropped.add(path)
                elif _digest(mask) == read_record(record_path(folder, case + MASK_SUFFIX)).get("output"):
                    dropped.add(mask)
    return [case for case in cases if case.path not in dropped]


def is_unedited_copy(folder: Path, case: str, mask_digest: str) -> bool:
    """Say whether the case's Slicer file stands as it was written from that mask."""
    record = read_record(_record_path(folder, case))
    if not record:
        return False
    return _is_as_written(folder / (case + SLICER_SUFFIX), record) and mask_digest in (record["mask"] or ())


def _is_as_written(slicer_file: Path, record: dict[str, Any]) -> bool:
    return _digest(slicer_file) in (record["files"].get(SLICER_SUFFIX), record["replaces"].get(SLICER_SUFFIX))


def _record_path(folder: Path, case: str) -> Path:
    return folder / STATE_FOLDER / "copies" / f"{name_digest(case)}.json"


def _digest(path: Path) -> str | None:
    return file_digest(path) if path.exists() else None
