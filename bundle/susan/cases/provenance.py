"""What a batch's records say about its masks: their scan, side and label names, and whether they were corrected."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from susan.cases.copies import MASK_SUFFIX, SLICER_SUFFIX, is_unedited_copy, without_copies
from susan.cases.records import read_record, record_path, records
from susan.io.case import CORRECTED, Case, file_digest


def described(mask: Case) -> Case:
    """The case with what its batch recorded, where it lies in one."""
    for folder in mask.path.parents:
        name = mask.path.relative_to(folder).as_posix()
        name = name.removesuffix(SLICER_SUFFIX) + MASK_SUFFIX if name.endswith(SLICER_SUFFIX) else name
        if name.endswith(MASK_SUFFIX) and (record := read_record(record_path(folder, name))):
            return _with_record(mask, folder, record)
    return mask


def batch_masks(folder: Path) -> list[tuple[Case, dict[str, Any]]]:
    """The masks that are still in a batch folder, by name and each with its record."""
    found = [(mask, record) for record in records(folder) if (mask := batch_mask(folder, record))]
    return sorted(found, key=lambda one: one[0].name)


def batch_mask(folder: Path, record: dict[str, Any]) -> Case | None:
    """An edited Slicer file wins over the NIfTI."""
    case = record["row"]["case"]
    name = record["row"]["mask"]
    files = [Case(case, path) for path in (folder / name, folder / (case + SLICER_SUFFIX)) if path.exists()]
    masks = without_copies(files) if name.endswith(MASK_SUFFIX) else []
    return only_one([_with_record(one, folder, record) for one in masks]) if masks else None


def only_one(masks: list[Case]) -> Case:
    """Of one scan's masks. It has a fault where there are several."""
    files = " and ".join(mask.path.name for mask in masks)
    return replace(masks[0], fault=f"{files} are both masks of this case; delete one") if masks[1:] else masks[0]


def _with_record(mask: Case, folder: Path, record: dict[str, Any]) -> Case:
    row = record["row"]
    about = record.get("about", {})
    if mask.path.name.endswith(SLICER_SUFFIX):
        is_ours = is_unedited_copy(folder, row["case"], record["output"])
    else:
        is_ours = file_digest(mask.path) in (record["output"], record["replaces"])
    known = {"side": about.get("side", ""), "label_names": tuple(about.get("labels", ()))}
    known["view"] = tuple(map(tuple, record.get("view", ())))
    return replace(mask, scan=row["case"], verdict=row["status"] if is_ours else CORRECTED, **known)
