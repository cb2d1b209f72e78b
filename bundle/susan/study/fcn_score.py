"""FCN-score (equation 12): how well a network that learned on real target scans segments synthetic ones."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from susan.analysis.metrics import accuracy
from susan.batch.evaluator import CaseEvaluator
from susan.errors import ScanError, unwrapped
from susan.io.case import Case
from susan.io.labels import read_labels
from susan.runtime.installation import model_config
from susan.runtime.model import load_tensors
from susan.runtime.workflows import Workflow
from susan.training.handlers import TranslatorSnapshots

Pairs = Sequence[tuple[Case, Case]]
Scores = dict[str, list[float]]


class FcnScorer:
    """Scores scans by how well a trained FCN segments them.

    For each scan, "all" is the accuracy over all pixels, as in the paper, and "labelled" that within the labels.

    Args:
        fcn: The FCN's run folder.
        device: Where the networks run, or None for the default.
    """

    def __init__(self, fcn: Path, device: str | None) -> None:
        self.device = device
        self.fcn = self._open_evaluator(fcn)

    def real(self, pairs: Pairs) -> Scores:
        """Score labelled scans as they are."""
        found: Scores = {"all": [], "labelled": []}
        for image, labels in pairs:
            truth = read_labels(labels).array
            try:
                with unwrapped():
                    mask = np.asarray(self.fcn.process({"image": image})["pred"][0])
            except ScanError:
                mask = np.zeros_like(truth)  # a blank translation
            found["all"].append(accuracy(mask, truth))
            found["labelled"].append(accuracy(mask[truth > 0], truth[truth > 0]))
        return found

    def synthetic(self, run: Path, source: Pairs) -> Scores:
        """Score the translations of labelled source scans by the F of `run`."""
        return self._score_translations(self._open_evaluator(run, "translate.json"), source)

    def over_training(self, run: Path, source: Pairs) -> Iterator[dict[str, Any]]:
        """Yield the step and the mean scores of each snapshot of the F of `run`."""
        translator = self._open_evaluator(run, "translate.json")
        for path in sorted((run / TranslatorSnapshots.FOLDER).glob("*.pt"), key=lambda path: int(path.stem)):
            translator.model.load().load_state_dict(load_tensors(path))
            scores = self._score_translations(translator, source)
            yield {"step": int(path.stem)} | {name: float(np.mean(values)) for name, values in scores.items()}

    def _open_evaluator(self, run: Path, *overlays: str) -> CaseEvaluator:
        files = [model_config(run, name) for name in ("inference.json", *overlays)]
        return Workflow(files, cases=[], device=self.device).get("evaluator")

    def _score_translations(self, translator: CaseEvaluator, source: Pairs) -> Scores:
        with tempfile.TemporaryDirectory() as folder:
            pairs = [(Case("", Path(folder, f"{n}.nii.gz")), labels) for n, (_, labels) in enumerate(source)]
            for (image, _), (synthetic, _) in zip(source, pairs, strict=True):
                synthetic.path.write_bytes(translator.predict({"image": image}).content)
            return self.real(pairs)
