"""A whole training run: train, judge the result, try the saved bundle, and report."""

from pathlib import Path
from typing import Any

from susan.analysis.verdict import collapse_doubts
from susan.batch.evaluator import CaseEvaluator
from susan.doubts import Verdict
from susan.errors import SusanError
from susan.io.labels import written_labels
from susan.io.outcome import Outcome
from susan.method.trainer import SusanTrainer
from susan.reports.picture_store import data_uri
from susan.reports.training import Example, write_training_report
from susan.runtime import ranks
from susan.runtime.workflows import Workflow
from susan.training.cohort import SIMULATED, Member

EXAMPLES = 4  # scans in the report
PICTURED = {"inferer#_target_": "susan.method.inferers.PictureTranslator"}


class TrainingJob:
    """Trains in a run folder, judges the result, and writes the report.

    Args:
        trainer: The trainer, with its run folder and that folder's cohort.
    """

    def __init__(self, trainer: SusanTrainer) -> None:
        self.trainer = trainer
        self.folder = trainer.run_folder
        self.cohort = trainer.run_folder.cohort

    def run(self) -> Outcome:
        """Begin or resume the run, and take it to its end.

        Returns:
            The outcome, whose rows are the validations.

        Raises:
            UsageError: The folder holds something other than this run.
            SusanError: Training stopped. The report then says why.
        """
        if ranks.rank():
            self.trainer.run()
            return Outcome(f"Rank {ranks.rank()} has finished.")
        with self.folder.opened():
            try:
                self.trainer.run()
            except SusanError as error:
                self._write_report([str(error)], {})
                raise
            conclusion, warnings = self.conclude()
            report = self._write_report(warnings, self._make_examples())
        summary = f"Trained {self.trainer.state.iteration} steps, and {conclusion}. The model is {self.folder.path}"
        return Outcome(summary, report, rows=self.trainer.history.validations, warnings=warnings)

    def conclude(self) -> tuple[str, list[str]]:
        """Judge the trained model and finish its folder. Return what was decided, and warnings."""
        chosen = self.trainer.history.chosen
        doubts = collapse_doubts(chosen, self.cohort.labels)
        self.folder.finish(doubts)
        warnings = [f"WARNING: {doubt}. Its masks will be marked `check`." for doubt in doubts]
        return f"chose step {chosen['step']}", warnings + ([SIMULATED] if self.cohort.simulated else [])

    def _open_evaluator(self, *overlays: str, **overrides: Any) -> CaseEvaluator:
        files = [self.folder.path / "configs" / name for name in ("inference.json", *overlays)]
        return Workflow(files, cases=[], device=self.trainer.state.device, **overrides).get("evaluator")

    def _make_examples(self) -> dict[str, list[Example]]:
        """Make the report's pictures with the saved bundle, so that a run that could not be used fails here."""
        source = self.cohort.source
        target = self.cohort.target
        examples = {"Masks": self._apply(target or source, EXAMPLES)}
        if self.trainer.method.F:
            for title, members, contrast in (
                ("Source to target", source, "source"),
                ("Target to source", target, "target"),
            ):
                examples[title] = self._apply(members, EXAMPLES // 2, "translate.json", contrast=contrast, **PICTURED)
        return {title: own for title, own in examples.items() if own}

    def _apply(self, members: list[Member], count: int, *overlays: str, **overrides: Any) -> list[Example]:
        evaluator = self._open_evaluator(*overlays, **overrides)
        spread = members[:: max(1, len(members) // count)][:count]
        products = [evaluator.predict({"image": member.image}) for member in spread]
        return [Example(data_uri(product.views.picture, "jpeg"), Verdict(product.doubts).notes) for product in products]

    def _write_report(self, warnings: list[str], examples: dict[str, list[Example]]) -> Path:
        trainer = self.trainer
        weights = self.folder.weights_digest()
        facts = {"Scans": str(self.cohort)} | trainer.facts()
        curves = {"Training losses": trainer.history.losses, "Validation": trainer.history.validations}
        labels = written_labels(self.cohort.labels, bool(self.folder.shape_model), patella=False)
        page = {"facts": facts, "warnings": warnings, "examples": examples, "labels": labels}
        settings = self.folder.settings | dict(self.folder.learned)
        return write_training_report(self.folder.path, curves, weights=weights, settings=settings, **page)
