"""The evaluator that the configs name."""

from collections.abc import Collection
from pathlib import Path

from susan.batch import evaluator
from susan.knee.morphometry.measuring import Measures


class CaseEvaluator(evaluator.CaseEvaluator):
    """Writes a batch's masks and measures them: any label by its volume, and a knee's cartilage by region."""

    def open_measures(self, folder: Path, formats: Collection[str]) -> Measures:
        return Measures.of_batch(folder, formats)
