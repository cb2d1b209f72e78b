"""Write one mask for each exam of a batch, with the tables and the report of any batch."""

import logging
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from susan import __version__
from susan.batch.outputs import Outputs
from susan.batch.parts import Part
from susan.batch.runner import DIGEST_LENGTH, Batch, Product
from susan.cases.copies import MASK_SUFFIX
from susan.cases.provenance import batch_masks, masks_without_records
from susan.cases.ratings import Rating
from susan.cases.records import name_digest, read_record, record_path
from susan.cases.selection import find_cases
from susan.errors import ScanError, UsageError
from susan.io.case import Case, file_digest
from susan.io.geometry import Grid
from susan.io.labels import are_knee
from susan.io.nifti import encode_nifti
from susan.io.outcome import Outcome
from susan.io.read import fingerprint, read_scan
from susan.io.volume import Volume
from susan.knee.exams.combining import Combined, combine_series
from susan.knee.exams.fusion import VOXEL_MM
from susan.knee.exams.grouping import Exam, ExamKey, exam_key, group_exams, name_exams
from susan.knee.morphometry.measuring import Measures
from susan.reports.case_views import CaseViews, draw_case

NOWHERE = Path(os.sep, "susan-combined-exam")  # an exam has no file, and its record leads back to no scan
DESCRIPTION = "SUSAN combined mask, for research use"
ALL_REJECTED = "all its series were rejected"
NO_EXAM_OF_TWO = (
    "No exam has two series, so each mask is only refined to 0.5 mm. Series belong together by their DICOM study, by "
    "sub-X/ses-Y in the paths of files, or by the columns subject and exam of the case list that `segment` is given."
)
logger = logging.getLogger(__name__)


def combine_batch(folder: Path, output: Path, formats: Collection[str]) -> Outcome:
    """Combine the exams of the batch in `folder` that are not finished in `output`.

    Raises:
        UsageError: Where `folder` holds no masks of knees, or `output` holds those of single scans.
    """
    masks = [mask for mask, _ in batch_masks(folder)]
    if not masks:
        raise UsageError(f"{folder} is not the OUTPUT of `susan segment`, or holds no mask")
    labels = max((mask.label_names for mask in masks if are_knee(mask.label_names)), key=len, default=())
    if not labels:
        raise UsageError(f"combine is for knees, and the masks in {folder} have other labels")
    for mask in masks_without_records(folder):
        logger.warning("%s is left out, since SUSAN's record of it is damaged; segment its scan again", mask.scan)
    earlier = _earlier_names(output)
    exams = group_exams(masks)
    if all(len(exam.masks) == 1 for exam in exams):
        logger.warning(NO_EXAM_OF_TWO)
    names = name_exams(exams, earlier)
    cases = [_as_case(exam, name, exam.key in earlier) for exam, name in zip(exams, names, strict=True)]
    models = sorted({mask.weights for mask in masks} - {""})
    weights = models[0] if len(models) == 1 else name_digest(repr(models))[:DIGEST_LENGTH]
    batch = Batch(output, MASK_SUFFIX, weights, name_digest(repr([__version__, labels])), labels)
    outputs = Outputs(batch, cases, formats, Part(), _open_measures, are_scans=False)
    return outputs.run(
        lambda index: _produce(exams[index], labels),
        weights,
        {"voxel_mm": VOXEL_MM},
        inputs=[_digest(exam) for exam in exams],
    )


def _open_measures(folder: Path, formats: Collection[str]) -> Measures:
    return Measures(folder, formats=formats)


def _earlier_names(output: Path) -> dict[ExamKey, str]:
    found = batch_masks(output)
    if any(Path(record.get("about", {}).get("source", "")).name != NOWHERE.name for _, record in found):
        raise UsageError(f"{output} holds the masks of single scans; choose another OUTPUT for the combined ones")
    return {exam_key(mask): mask.scan for mask, _ in found}


def _kept(exam: Exam) -> list[Case]:
    return sorted((mask for mask in exam.masks if mask.rating != Rating.REJECTED), key=lambda mask: mask.scan)


def _as_case(exam: Exam, name: str, was_combined: bool) -> Case:
    first = exam.masks[0]
    series = " + ".join(mask.series or mask.scan for mask in _kept(exam))
    case = Case(name, NOWHERE, subject=first.subject, exam=first.exam, series=series)
    case = replace(case, visit=first.visit, side=first.side, order=first.order)
    if _kept(exam):
        return case
    return replace(case, fault=ALL_REJECTED) if was_combined else replace(case, skipped=ALL_REJECTED)


def _digest(exam: Exam) -> str:
    """Return a digest of all that an exam's mask and verdict are made from."""
    parts = [
        [file_digest(mask.path), mask.scan, mask.verdict, mask.doubts, mask.rating, mask.orientation, mask.slicing]
        for mask in exam.masks
    ]
    return name_digest(repr(parts))


def _produce(exam: Exam, labels: Sequence[str]) -> Product:
    combined = combine_series(_kept(exam))
    rejected = [f"{mask.scan} was rejected and is left out" for mask in exam.masks if mask.rating == Rating.REJECTED]
    return Product(
        encode_nifti(combined.mask, DESCRIPTION),
        [*combined.notes, *rejected],
        combined.doubts,
        _draw(combined, labels),
        slicing=combined.slicing,
        contrast=list(combined.first.contrast),
    )


def _draw(combined: Combined, labels: Sequence[str]) -> CaseViews:
    """Draw the mask on the first series' scan, or by itself where that is gone or anonymised."""
    scan = _find_scan(combined.first)
    if scan is None:
        return draw_case(combined.mask, combined.mask, labels, combined.doubts)
    return draw_case(scan, _labels_on(combined.mask, scan.grid), labels, combined.doubts)


def _find_scan(mask: Case) -> Volume | None:
    """Return a mask's scan, where it still lies unchanged in the place that the batch recorded."""
    record = read_record(record_path(mask.batch, mask.scan + MASK_SUFFIX)) if mask.batch else {}
    source = record.get("about", {}).get("source")
    for case in find_cases(Path(source)) if source and Path(source).exists() else []:
        with suppress(ScanError):
            if fingerprint(case) == record["scan"]:
                return read_scan(replace(case, echo=record["about"]["echo"], skipped="", orientation=mask.orientation))
    return None


def _labels_on(mask: Volume, grid: Grid) -> Volume:
    matrix = np.linalg.inv(mask.grid.affine) @ grid.affine
    return Volume(ndimage.affine_transform(mask.array, matrix, 0, grid.shape, order=0, mode="grid-constant"), grid)
