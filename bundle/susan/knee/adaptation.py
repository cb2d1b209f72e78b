"""Adapt a knee model, and keep the starting one where that did harm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from susan.analysis.metrics import dice
from susan.analysis.verdict import collapse_doubts
from susan.errors import UsageError
from susan.io.atomic import read_json
from susan.io.case import file_digest
from susan.io.read import read_scan
from susan.knee.cartilage.batches import CartilageBatches
from susan.knee.cartilage.network import CartilageNet
from susan.knee.cartilage.refine import RefineCartilaged
from susan.knee.harm import Segmentation, labelled_harms, scan_harms, simulated_harms
from susan.knee.header_verdict import mask_doubts
from susan.knee.simulated_batches import SimulatedBatches
from susan.knee.two_stages import TwoStages
from susan.method.job import TrainingJob
from susan.method.trainer import SusanTrainer
from susan.networks.rnet import RNet
from susan.runtime.installation import BUNDLE_ROOT, model_config
from susan.runtime.model import SECOND_STAGE, WEIGHTS, check_format, load_tensors, load_weights, save_weights
from susan.training.cohort import Member
from susan.training.plan import varied_targets

CHECKED_SCANS = 6
CHECKED_BATCHES = 24
CHECKED_PATCH_BATCHES = 12
Example = tuple[tuple[torch.Tensor, ...], torch.Tensor]  # a network's inputs, and the true mask


class StartingModel:
    """The weights that adapting or fine-tuning starts from. A model of one stage gets the shipped second stage.

    Stored configs call the methods of this class by their names.

    Args:
        folder: The folder of a run, or None for the shipped model.
        knee: Whether it must be a knee model that has no doubts of its own.

    Raises:
        UsageError: The folder holds no model that can be started from.
    """

    def __init__(self, folder: Path | str | None, knee: bool = True) -> None:
        config = read_json(model_config(folder, "inference.json"))
        root = Path(folder or BUNDLE_ROOT)
        if knee and not config.get("knee"):
            raise UsageError(f"{root} is from `susan train`; adapt starts from the shipped model or an adapted one")
        if knee and config["model_doubts"]:
            raise UsageError(f"{root} cannot be started from: {config['model_doubts'][0]}")
        check_format(root)
        self.weights = load_tensors(root / WEIGHTS["target"])
        self.digest = file_digest(root / WEIGHTS["target"])
        self.second_stage = (root if config.get("cartilage_def") else BUNDLE_ROOT) / SECOND_STAGE

    @property
    def second_stage_widths(self) -> list[int]:
        """The widths of the second stage, which differ between releases."""
        return CartilageNet.widths_of(load_tensors(self.second_stage))

    @property
    def whole_digest(self) -> str:
        """The hashes of both stages."""
        return self.digest + file_digest(self.second_stage)

    def second_stage_into(self, network: nn.Module) -> nn.Module:
        """Load the second stage's weights into `network`, and return it."""
        load_weights(self.second_stage, network)
        return network

    def loaded_into(self, network: RNet) -> RNet:
        """Load the first stage's weights into `network`, and return it.

        Raises:
            UsageError: They are the weights of another network.
        """
        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise UsageError("--model has another network than this release adapts; adapt the shipped model") from None
        return network


@dataclass
class Assessment:
    """How one model does: each label's Dice on simulated knees, and what it makes of some of the user's scans."""

    simulated_dice: list[float]
    segmentations: list[Segmentation]

    def count_doubtful(self) -> int:
        return sum(bool(segmentation.doubts) for segmentation in self.segmentations)

    def mean_dice(self, truths: Sequence[np.ndarray], labels: int) -> list[float]:
        """Return each label's Dice against the true masks of those scans, as a mean over the scans."""
        scores = [
            [dice(found.mask == label, truth == label) for label in range(1, labels + 1)]
            for found, truth in zip(self.segmentations, truths, strict=True)
        ]
        return np.nanmean(scores, 0).tolist()


class AdaptationJob(TrainingJob):
    """Trains, compares the result with the starting model, and keeps that one where adapting did harm.

    Args:
        trainer: The trainer, with its run folder and the user's scans.
        start: The starting model.
        simulated: The slices on which the first stages are compared.
        patches: Those on which the second stages are. A run that was begun with a model of one stage has none.
    """

    def __init__(
        self,
        trainer: SusanTrainer,
        start: StartingModel,
        simulated: SimulatedBatches,
        patches: CartilageBatches | None = None,
    ) -> None:
        super().__init__(trainer)
        self.start = start
        self.simulated = simulated
        self.patches = patches

    def conclude(self) -> tuple[str, list[str]]:
        """Look for harm, save the model that is kept, and finish the folder. Return what was decided, and warnings."""
        method = self.trainer.method
        evaluator = self._open_evaluator()
        members = self.cohort.labelled[:CHECKED_SCANS] or varied_targets(self.cohort, CHECKED_SCANS)
        first = evaluator.model.load()
        steps = evaluator.postprocessing.transforms  # type: ignore[attr-defined]
        second = next((step.model.load() for step in steps if isinstance(step, RefineCartilaged)), None)

        def assess() -> Assessment:
            scores = _measure_dice(first, self._coarse_examples, len(evaluator.labels))
            if second:  # a mask has the first stage's bones and the second's cartilage
                scores[1::2] = _measure_dice(second, self._fine_examples, len(evaluator.labels))[1::2]
            return Assessment(scores, [_to_segmentation(evaluator.process({"image": one.image})) for one in members])

        self._load_start(first, second)
        before = assess()
        first.load_state_dict(method.model.state_dict())
        if second and isinstance(method, TwoStages):
            second.load_state_dict(method.averaged_C.state_dict())
        after = assess()
        harms = self._find_harms(evaluator.labels, members, before, after)
        if harms:
            self._load_start(first, second)
        if second:
            save_weights(self.folder.path / SECOND_STAGE, second)
        self.folder.save_model(first, method.F)
        self.folder.finish([])
        if harms:
            warning = f"Adapting did harm, so the starting model is kept: {'; '.join(dict.fromkeys(harms))}."
            return "kept the starting model", [warning]
        doubtful = f"{before.count_doubtful()} before, {after.count_doubtful()} now"
        return f"found no sign of harm on {len(members)} of the scans (doubtful: {doubtful})", []

    def _load_start(self, first: RNet, second: nn.Module | None) -> None:
        self.start.loaded_into(first)
        if second:
            self.start.second_stage_into(second)

    def _find_harms(
        self, names: Sequence[str], members: list[Member], before: Assessment, after: Assessment
    ) -> list[str]:
        harms = collapse_doubts(self.trainer.history.chosen, [])
        if self.cohort.labelled:
            truths = [self.cohort.read_labels(member.label, read_scan(member.image)).array for member in members]
            labelled = (before.mean_dice(truths, len(names)), after.mean_dice(truths, len(names)))
            return harms + labelled_harms(names, before.simulated_dice, after.simulated_dice, *labelled)
        harms += simulated_harms(names, before.simulated_dice, after.simulated_dice)
        for old, new in zip(before.segmentations, after.segmentations, strict=True):
            harms += scan_harms(names, old, new)
        return harms

    @cached_property
    def _coarse_examples(self) -> list[Example]:
        batches = (self.trainer.unpack(self.simulated[index]) for index in range(CHECKED_BATCHES))
        return [((batch.x,), batch.M_x.max(1).indices) for batch in batches]

    @cached_property
    def _fine_examples(self) -> list[Example]:
        batches = (
            self.trainer.to_device(self.patches[index]) for index in range(CHECKED_PATCH_BATCHES) if self.patches
        )
        return [((one["fine_image"], one["fine_guides"]), one["fine_label"].max(1).indices) for one in batches]


@torch.no_grad()
def _measure_dice(network: nn.Module, examples: list[Example], labels: int) -> list[float]:
    network.to(examples[0][1].device)
    found = torch.cat([network(*inputs).max(1).indices for inputs, _ in examples]).cpu().numpy()
    true = torch.cat([mask for _, mask in examples]).cpu().numpy()
    return [dice(found == label, true == label) for label in range(1, labels + 1)]


def _to_segmentation(data: dict[str, Any]) -> Segmentation:
    misfit = data["signs"]["misfit_mm"] if "signs" in data else [np.inf] * 2
    return Segmentation(np.asarray(data["pred"][0]), mask_doubts(data["doubts"]), misfit)
