"""The evaluator that the configs name."""

from pathlib import Path

from susan.batch import evaluator
from susan.knee.morphometry.measuring import Measures


class CaseEvaluator(evaluator.CaseEvaluator):
    """Writes a batch's masks and measures them: any label by its volume, and a knee's cartilage by region."""

    def open_measures(self, folder: Path) -> Measures:
        return Measures(folder)
