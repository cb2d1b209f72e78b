"""A whole synthesis run: align, train, judge the result, try the saved bundle, and report."""

import shutil
from pathlib import Path

import numpy as np

from susan.errors import SusanError, UsageError
from susan.io.atomic import STATE_FOLDER, read_json, write_json
from susan.io.outcome import Outcome
from susan.io.volume import Volume
from susan.registration.intensity import SCALE
from susan.reports.pictures import comparison
from susan.reports.training import Example, write_training_report
from susan.runtime import ranks
from susan.runtime.installation import shipped
from susan.runtime.model import load_tensors
from susan.runtime.workflows import Workflow
from susan.synthesis.pairs import Pairs
from susan.synthesis.patch_mlp import PatchMLP
from susan.synthesis.trainer import SynthesisTrainer
from susan.training.metadata import describe_slices
from susan.training.run_folder import UNFINISHED, RunFolder
from susan.transforms.load_scan import as_tensor

PRETRAINED = "synthesis.pt"
EXAMPLES = 3  # pairs in the report
NO_GAIN = "training ended too early or failed: on held-out slices the model is no better than rescaling the scan"


class SynthesisFolder(RunFolder):
    """The run folder of a synthesis model. It takes the arguments of `RunFolder`."""

    MODEL_CONFIGS = ("inference.json",)

    def _write_model_configs(self, configs: Path) -> None:
        model = {"network_def": self.settings["network_def"], **self.learned, "model_doubts": [UNFINISHED]}
        write_json(configs / "inference.json", read_json(self.templates / "inference.json") | model)
        metadata = read_json(self.templates / "metadata.json")
        network = self.launch.parser.get_parsed_content("network_def")
        formats = metadata["network_data_format"]
        formats["inputs"]["image"] |= describe_slices(network.slices)
        formats["outputs"]["pred"] |= describe_slices(network.outputs)
        if isinstance(network, PatchMLP):  # the others take any size
            formats["inputs"]["image"]["spatial_shape"] = [network.size] * 2
            formats["outputs"]["pred"]["spatial_shape"] = [network.block] * 2
        write_json(configs / "metadata.json", metadata)


class SynthesisJob:
    """Aligns the pairs, trains in a run folder, judges the result, and writes the report.

    The aligned scans wait in the run folder for a resume. They are patients' images, so they go when the run ends.

    Args:
        trainer: The trainer, with its run folder and that folder's pairs.
        pretrained: Whether to start from the shipped weights, which learned from simulated pairs. A network of another
            kind or size starts from random weights all the same.
    """

    def __init__(self, trainer: SynthesisTrainer, pretrained: bool = False) -> None:
        self.trainer = trainer
        self.pretrained = pretrained
        self.folder = trainer.run_folder
        self.pairs: Pairs = self.folder.cohort
        self.aligned = self.folder.path / STATE_FOLDER / "aligned"

    def run(self) -> Outcome:
        """Begin or resume the run, and take it to its end.

        Returns:
            The outcome, whose rows are the validations.

        Raises:
            UsageError: Half the pairs do not align, the folder holds something else, or torchrun began the run.
            SusanError: Training stopped. The report then says why.
        """
        if ranks.count() > 1:
            raise UsageError("synthesis trains in one process; start it without torchrun")
        with self.folder.opened(self._align):
            if self.pretrained:
                self.trainer.method.start_from(load_tensors(shipped(PRETRAINED)))
            self.trainer.schedule.restart_clock()
            try:
                self.trainer.run()
            except SusanError as error:
                self._write_report([str(error)], [])
                raise
            chosen = self.trainer.history.chosen
            gain = 10 * np.log10(chosen["loss of a line"] / chosen["loss"])
            warnings = [] if gain > 0 else [f"WARNING: {NO_GAIN}. Its images will be marked `check`."]
            warnings += [f"Left out {fault}" for fault in self.pairs.left_out]
            if self.pairs.aligned:
                self._write_report(warnings, self._make_examples())
                self.folder.finish([] if gain > 0 else [NO_GAIN])
            self._forget_scans()
        summary = (
            f"Trained {self.trainer.state.iteration} steps, and chose step {chosen['step']}: on held-out slices it is "
            f"{gain:+.1f} dB against rescaling the scan. The model is {self.folder.path}"
        )
        rows = self.trainer.history.validations
        return Outcome(summary, self.folder.path / "report.html", rows=rows, warnings=warnings)

    def _align(self) -> None:
        if self.folder.is_finished():
            return
        try:
            self.pairs.align(self.aligned)
        except UsageError:
            self._forget_scans()
            raise

    def _forget_scans(self) -> None:
        for pair in self.pairs.aligned:
            del pair.voxels, pair.focus  # Windows deletes no file that is still mapped
        if self.aligned.exists():
            shutil.rmtree(self.aligned)

    def _make_examples(self) -> list[Example]:
        """Make the report's pictures with the saved bundle, so that a run that could not be used fails here."""
        device = self.trainer.state.device
        examples = []
        bundle = Workflow([self.folder.path / "configs" / "inference.json"], cases=[], device=device).get("evaluator")
        for pair in self.pairs.aligned[:EXAMPLES]:
            given, true = np.nan_to_num(pair.voxels.astype(np.float32), nan=-SCALE)
            found = (
                bundle.inferer(as_tensor(given, pair.grid)[None].to(device), bundle.model.load())[0, 0].cpu().numpy()
            )
            examples.append(Example(comparison(*(Volume(one, pair.grid) for one in (given, found, true))), ""))
        return examples

    def _write_report(self, warnings: list[str], examples: list[Example]) -> None:
        agreements = [pair.agreement for pair in self.pairs.aligned]
        facts = {"Pairs": len(agreements), "Anatomy that matches": f"{min(agreements):.0%} to {max(agreements):.0%}"}
        facts["Pairs with weight on cartilage"] = sum(pair.focus is not None for pair in self.pairs.aligned)
        history = self.trainer.history
        write_training_report(
            self.folder.path,
            {"Training loss": history.losses, "Validation": history.validations},
            weights=self.folder.weights_digest(),
            settings=self.folder.settings | dict(self.folder.learned),
            facts=facts | self.trainer.facts(),
            warnings=warnings,
            examples={"Pairs that were trained on": examples} if examples else {},
            labels=[],
        )
