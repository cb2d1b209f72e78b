"""Score masks against their references."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from susan.analysis.metrics import emptiness, score
from susan.batch.evaluator import CaseEvaluator
from susan.cases.pairing import Pairing, pair, pair_key
from susan.cases.selection import find_cases, given_labels, label_maps
from susan.errors import ScanError, UsageError
from susan.evaluation.label_scores import label_scores
from susan.evaluation.scores_report import write_scores
from susan.io.atomic import locked
from susan.io.case import Case
from susan.io.labels import read_labels
from susan.io.outcome import Outcome
from susan.io.volume import Volume

logger = logging.getLogger(__name__)


def pair_masks(predicted: Path, reference: Path, exclude: Path | None = None) -> Pairing:
    """By name, or whatever their names where both are single files. Images beside the masks are left out."""
    masks = find_cases(predicted, exclude or reference)
    references = find_cases(reference, predicted)
    if predicted.is_file() and reference.is_file() and len(masks) == len(references) == 1:
        return Pairing([(masks[0], references[0])])
    pairing = pair(label_maps(masks), given_labels(label_maps(references)))
    if pairing.ambiguous:
        raise UsageError("; ".join(pairing.ambiguous))
    return pairing


def score_pairs(
    pairing: Pairing, folder: Path, label_map: dict[int, int] | None = None, names: Sequence[str] = ()
) -> Outcome:
    """Masks are on the left of `pairing` and references on its right. `label_map` applies to the references.

    `names` number the segments of Slicer files.
    """
    scored: dict[str, dict[int, dict[str, float]]] = {}
    unscored = {case_name(case): "no mask from the model for this reference" for case in pairing.only_right}
    for mask, reference in tqdm(pairing.pairs, "Scoring", unit="scan", leave=False, disable=None):
        try:
            scored[case_name(mask)] = _score_case(mask, reference, label_map, names)
        except ScanError as error:
            unscored[case_name(mask)] = str(error)
    failed = bool(unscored) or not scored
    unscored |= {case_name(case): "no reference for this mask" for case in pairing.only_left}
    labels = sorted({label for scores in scored.values() for label in scores})
    both_empty = score(np.zeros(1, bool), np.zeros(1, bool), [1])._asdict()
    rows: list[dict[str, Any]] = []
    for case in sorted(scored | unscored):
        for label in labels or [0]:
            if case in scored:
                scores = scored[case].get(label, both_empty)
                rows.append({"case": case, "label": label, **scores, "notes": emptiness(scores)})
            else:
                rows.append({"case": case, "label": label or None, "notes": unscored[case]})
    for case, reason in unscored.items():
        logger.warning("not scored: %s: %s", case, reason)
    with locked(folder):
        summary, report = write_scores(folder, rows, len(scored), unscored)
    return Outcome(summary, report, int(failed), rows)


class EvaluationJob:
    """Segments labelled scans with `evaluator`, then scores the masks that it wrote."""

    def __init__(
        self, evaluator: CaseEvaluator, pairs: Sequence[tuple[Case, Case]], label_map: dict[int, int] | None = None
    ) -> None:
        self.evaluator = evaluator
        self.pairs = pairs
        self.label_map = label_map

    def run(self) -> Outcome:
        if self.evaluator.anonymise:
            raise UsageError("--anonymise is for inference; the scores would name the cases")
        if self.evaluator.part.count > 1:
            raise UsageError("an evaluation takes one process: split the inference, and score it with `susan evaluate`")
        rows = self.evaluator.run().rows
        pairing = Pairing()
        folder = Path(self.evaluator.output_dir)
        for row, (image, reference) in zip(rows, self.pairs, strict=True):
            if row.weights:  # neither failed, nor a mask of the user's own
                pairing.pairs.append((Case(image.name, folder / row.mask), reference))
            else:
                pairing.only_right.append(reference)
        return score_pairs(pairing, folder, self.label_map, self.evaluator.labels)


def named(cases: Sequence[Case], names: Sequence[str]) -> list[Case]:
    return [replace(case, label_names=tuple(names) or case.label_names) for case in cases]


def on_one_grid(mask: Volume, truth: Volume) -> tuple[np.ndarray, Volume]:
    truth = truth.covering(mask.grid)
    return mask.on(truth.grid), truth


def case_name(case: Case) -> str:
    return pair_key(case.name) or case.name


def _score_case(
    mask: Case, reference: Case, label_map: dict[int, int] | None, names: Sequence[str]
) -> dict[int, dict[str, float]]:
    mask, reference = named([mask, reference], names)
    predicted, truth = on_one_grid(read_labels(mask), read_labels(reference, label_map=label_map))
    labels = np.union1d(np.unique(predicted), np.unique(truth.array)).tolist()
    return label_scores(predicted, truth, filter(None, labels))
