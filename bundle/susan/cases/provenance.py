"""What a batch's records say about its masks: their scan, identity and doubts, and whether they were corrected."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from susan.cases.caveats import with_caveats
from susan.cases.copies import MASK_SUFFIX, SLICER_SUFFIX, is_unedited_copy, without_copies
from susan.cases.ratings import Ratings, read_ratings
from susan.cases.records import read_record, read_records, record_path
from susan.doubts import Doubt
from susan.io.case import CORRECTED, Case, file_digest
from susan.io.geometry import Slicing

Record = dict[str, Any]


def with_provenance(mask: Case) -> Case:
    """Return the case with what its batch recorded or, where it lies in none, with what its own file says."""
    for folder in mask.path.parents:
        name = mask.path.relative_to(folder).as_posix()
        name = name.removesuffix(SLICER_SUFFIX) + MASK_SUFFIX if name.endswith(SLICER_SUFFIX) else name
        if name.endswith(MASK_SUFFIX) and (record := read_record(record_path(folder, name))):
            return _with_record(mask, folder, record)
    return with_caveats(mask)


def with_ratings(masks: list[Case], folder: Path) -> list[Case]:
    """Return the masks with their ratings: those in their own batch, or else those in `folder`."""
    ratings: dict[Path, Ratings] = {}
    rated = []
    for mask in masks:
        own = mask.batch or folder
        if own not in ratings:
            ratings[own] = read_ratings(own)
        is_rated = ratings[own].latest(mask.scan, "") and mask.path.is_file()
        rated.append(replace(mask, rating=ratings[own].of(mask.scan, file_digest(mask.path))) if is_rated else mask)
    return rated


def batch_masks(folder: Path) -> list[tuple[Case, Record]]:
    """Return the masks that are still in a batch folder, by name, each with its rating and its record."""
    found = [(mask, record) for record in read_records(folder) if (mask := batch_mask(folder, record))]
    found.sort(key=lambda one: one[0].name)
    masks = with_ratings([mask for mask, _ in found], folder)
    return [(mask, record) for mask, (_, record) in zip(masks, found, strict=True)]


def batch_mask(folder: Path, record: Record) -> Case | None:
    """Return the mask of a record, where it is still there. An edited Slicer file wins over the NIfTI."""
    case = record["row"]["case"]
    name = record["row"]["mask"]
    files = [Case(case, path) for path in (folder / name, folder / (case + SLICER_SUFFIX)) if path.exists()]
    masks = without_copies(files) if name.endswith(MASK_SUFFIX) else []
    return only_one([_with_record(one, folder, record) for one in masks]) if masks else None


def masks_without_records(folder: Path) -> list[Case]:
    """Return the masks of a batch folder whose record is damaged."""
    masks = []
    for path in sorted(folder.rglob(f"*{MASK_SUFFIX}")):
        name = path.relative_to(folder).as_posix()
        record = record_path(folder, name)
        if record.exists() and not read_record(record):
            case = name.removesuffix(MASK_SUFFIX)
            masks.append(Case(case, path, scan=case))
    return masks


def only_one(masks: list[Case]) -> Case:
    """Return the mask of one scan. It has a fault where there are several."""
    files = " and ".join(mask.path.name for mask in masks)
    return replace(masks[0], fault=f"{files} are both masks of this case; delete one") if masks[1:] else masks[0]


def _with_record(mask: Case, folder: Path, record: Record) -> Case:
    row = record["row"]
    about = record.get("about", {})
    if mask.path.name.endswith(SLICER_SUFFIX):
        is_ours = is_unedited_copy(folder, row["case"], record["output"])
        mask = replace(mask, twin=folder / row["mask"] if (folder / row["mask"]).exists() else None)
    else:
        is_ours = file_digest(mask.path) in (record["output"], record["replaces"])
    # Before 0.7.0, each call numbered its DICOM patients afresh, so those records' subjects mean nothing.
    if "exam" in about:
        mask = replace(mask, **{name: about[name] for name in ("subject", "exam", "series", "visit", "orientation")})
    slicing = record.get("slicing")
    return replace(
        mask,
        batch=folder,
        scan=row["case"],
        verdict=row["status"] if is_ours else CORRECTED,
        doubts=tuple(map(Doubt.from_record, record.get("doubts", ()))),
        contrast=tuple(record.get("contrast", ())),
        weights=row["weights"],
        side=about.get("side", ""),
        order=tuple(about.get("order", ())),
        label_names=tuple(about.get("labels", ())),
        view=tuple(map(tuple, record.get("view", ()))),
        slicing=Slicing.from_record(slicing) if slicing else None,
    )
