"""Score masks against their references."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from susan.analysis.metrics import describe_emptiness, score
from susan.batch.evaluator import CaseEvaluator
from susan.cases.pairing import Pairing, pair, pair_key
from susan.cases.provenance import with_provenance
from susan.cases.selection import find_cases, given_labels, label_maps
from susan.errors import ScanError, UsageError
from susan.evaluation.label_scores import score_labels
from susan.evaluation.same_voxels import lay_by_voxels
from susan.evaluation.scores_report import FILES, write_scores
from susan.io.atomic import locked
from susan.io.case import Case
from susan.io.labels import lay_labels, read_labels, usual_names
from susan.io.outcome import Outcome
from susan.io.owned import refuse_foreign
from susan.io.volume import Volume
from susan.workers import in_order

logger = logging.getLogger(__name__)


@dataclass
class CaseScores:
    """The scores of one case by label. Without any, the note says why."""

    case: Case
    by_label: dict[int, dict[str, float]] = field(default_factory=dict)
    note: str = ""
    is_scored: bool = False


def pair_masks(predicted: Path, reference: Path, exclude: Path | None = None) -> Pairing:
    """Pair masks with references by name, or whatever their names where both are single files.

    Images beside the masks are left out.
    """
    masks = find_cases(predicted, exclude or reference)
    references = find_cases(reference, predicted)
    if predicted.is_file() and reference.is_file() and len(masks) == len(references) == 1:
        return Pairing([(masks[0], references[0])])
    pairing = pair(label_maps(masks), given_labels(label_maps(references)))
    if pairing.ambiguous:
        raise UsageError("; ".join(pairing.ambiguous))
    return pairing


def score_pairs(
    pairing: Pairing,
    folder: Path,
    label_map: dict[int, int] | None = None,
    names: Sequence[str] = (),
    same_voxels: bool = False,
) -> Outcome:
    """Write metrics.csv and metrics.html into `folder`.

    Args:
        pairing: Masks are on its left, and references on its right.
        label_map: Renumbers the references.
        names: Those of labels 1 to N, by which the segments of Slicer files are numbered too.
        same_voxels: Whether references that lie on another grid are laid on their mask's voxels.
    """
    refuse_foreign(folder, FILES)
    results = in_order(lambda both: _score_case(*both, label_map, names, same_voxels), pairing.pairs)
    cases = list(tqdm(results, "Scoring", len(pairing.pairs), unit="scan", leave=False, disable=None))
    cases += [CaseScores(case, note="no mask from the model for this reference") for case in pairing.only_right]
    has_failed = not cases or not all(one.is_scored for one in cases)
    cases += [CaseScores(with_provenance(case), note="no reference for this mask") for case in pairing.only_left]
    labels = sorted({label for one in cases for label in one.by_label})
    recorded = next((one.case.label_names for one in cases if one.case.label_names), ())
    titles = dict(enumerate(names or recorded or usual_names(labels), 1))
    both_empty = score(np.zeros(1, bool), np.zeros(1, bool), [1])._asdict()
    rows: list[dict[str, Any]] = []
    for one in sorted(cases, key=lambda one: case_name(one.case)):
        for label in labels or [0]:
            scores = one.by_label.get(label, both_empty) if one.is_scored else {}
            notes = "; ".join(filter(None, [describe_emptiness(scores) if scores else "", one.note]))
            row = {"case": case_name(one.case), "label": label or None, **scores, "notes": notes}
            rows.append(row | {"name": titles.get(label, f"label {label}") if label else ""} | identity(one.case))
    unscored = {case_name(one.case): one.note for one in cases if not one.is_scored}
    for case, reason in unscored.items():
        logger.warning("not scored: %s: %s", case, reason)
    with locked(folder):
        summary, report = write_scores(folder, rows, len(cases) - len(unscored), unscored)
    laid = [
        f"{note[0].upper()}{note[1:]}." for note in dict.fromkeys(one.note for one in cases if one.is_scored) if note
    ]
    return Outcome(summary, report, int(has_failed), rows, laid)


class EvaluationJob:
    """Segments labelled scans with `evaluator`, then scores the masks that it wrote.

    Args:
        pairs: Each scan with its reference, in the order of the evaluator's cases.
        label_map: Renumbers the references.
    """

    def __init__(
        self, evaluator: CaseEvaluator, pairs: Sequence[tuple[Case, Case]], label_map: dict[int, int] | None = None
    ) -> None:
        self.evaluator = evaluator
        self.pairs = pairs
        self.label_map = label_map

    def run(self) -> Outcome:
        """Segment and score the scans.

        Returns:
            The `rows` of metrics.csv. The exit code is 1 where a reference was not scored.

        Raises:
            UsageError: Where the evaluator anonymises its cases, or works on only a part of them.
        """
        if self.evaluator.launch.anonymises:
            raise UsageError("--anonymise is for inference; the scores would name the cases")
        if self.evaluator.part.count > 1:
            raise UsageError("an evaluation takes one process: split the inference, and score it with `susan evaluate`")
        folder = Path(self.evaluator.output_dir)
        refuse_foreign(folder, FILES)
        rows = self.evaluator.run().rows
        pairing = Pairing()
        for row, (image, reference) in zip(rows, self.pairs, strict=True):
            if row.weights:  # neither failed, nor a mask of the user's own
                pairing.pairs.append((Case(image.name, folder.absolute() / row.mask), reference))
            else:
                pairing.only_right.append(reference)
        return score_pairs(pairing, folder, self.label_map, self.evaluator.labels)


def with_label_names(cases: Sequence[Case], names: Sequence[str]) -> list[Case]:
    """Return the cases with the names of their labels, where any are given."""
    return [replace(case, label_names=tuple(names) or case.label_names) for case in cases]


def on_one_grid(mask: Volume, truth: Volume) -> tuple[np.ndarray, Volume]:
    """Return the mask's array and the reference, on the reference's grid unless only the mask's is whole."""
    if truth.is_cropped and not mask.is_cropped:
        return mask.array, mask.with_array(lay_labels(truth, mask))
    truth = truth.covering(mask.grid)
    return lay_labels(mask, truth), truth


def case_name(case: Case) -> str:
    """Return the name of a mask's or a reference's case, as results.csv spells it where a batch made the mask."""
    return case.scan if case.batch else pair_key(case.name) or case.name


def identity(case: Case) -> dict[str, str]:
    """Return the subject, exam and series of a mask or a reference."""
    series = case.series if case.batch else case_name(case).rpartition("/")[2]
    return replace(case, name=case_name(case), series=series).identity


def _score_case(
    mask: Case, reference: Case, label_map: dict[int, int] | None, names: Sequence[str], same_voxels: bool
) -> CaseScores:
    mask, reference = with_label_names([with_provenance(mask), reference], names)
    note = ""
    try:
        ours = read_labels(mask)
        theirs = read_labels(reference, label_map=label_map)
        try:
            if same_voxels and not theirs.is_posed:
                raise ScanError("its header has no pose")
            predicted, truth = on_one_grid(ours, theirs)
        except ScanError as error:
            if not same_voxels:
                fits = sorted(ours.grid.shape) == sorted(theirs.grid.shape)
                advice = "; if it has the mask's voxels, give --same_voxels" if fits else ""
                raise ScanError(f"{error}{advice}") from None
            predicted = ours.array
            truth, note = lay_by_voxels(theirs, ours)
    except ScanError as error:
        return CaseScores(mask, note=str(error))
    labels = np.union1d(np.unique(predicted), np.unique(truth.array)).tolist()
    return CaseScores(mask, score_labels(predicted, truth, filter(None, labels)), note, is_scored=True)
