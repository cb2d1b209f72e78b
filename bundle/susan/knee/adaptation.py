"""Adapt a knee model, and keep the starting one where that did harm."""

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
from susan.knee.cartilage.refine import RefineCartilaged
from susan.knee.harm import Result, labelled_harms, scan_harms, simulated_harms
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
    """The weights of the model in `folder`, or of the shipped one. A model of one stage gets the shipped second."""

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
    def whole_digest(self) -> str:
        return self.digest + file_digest(self.second_stage)

    def second_stage_into(self, network: nn.Module) -> nn.Module:
        load_weights(self.second_stage, network)
        return network

    def loaded_into(self, network: RNet) -> RNet:
        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise UsageError("--model has another network than this release adapts; adapt the shipped model") from None
        return network


class AdaptationJob(TrainingJob):
    """Trains, then compares the model with its `start` on `simulated` slices, fine `patches` and the user's scans.

    A run that was begun with a model of one stage has no `patches`.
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
        method = self.trainer.method
        evaluator = self._evaluator()
        network = evaluator.model.load()
        names = evaluator.labels
        labelled = self.cohort.labelled[:CHECKED_SCANS]
        members = labelled or varied_targets(self.cohort, CHECKED_SCANS)
        scores = []
        results = []
        steps = evaluator.postprocessing.transforms  # type: ignore[attr-defined]
        second = next((step.model.load() for step in steps if isinstance(step, RefineCartilaged)), None)
        for is_adapted in (False, True):
            network.load_state_dict(method.model.state_dict() if is_adapted else self.start.weights)
            scores.append(_dice(network, self._coarse_examples, len(names)))
            if second and isinstance(method, TwoStages):
                second.load_state_dict(
                    method.averaged_C.state_dict() if is_adapted else load_tensors(self.start.second_stage)
                )
                # A mask has the first stage's bones and the second's cartilage.
                scores[-1][1::2] = _dice(second, self._fine_examples, len(names))[1::2]
            results.append([_result(evaluator.process({"image": member.image})) for member in members])
        harms = collapse_doubts(self.trainer.history.chosen, [])
        if labelled:
            harms += labelled_harms(names, *scores, *self._labelled_dice(labelled, results, len(names)))
        else:
            harms += simulated_harms(names, scores[0], scores[1])
            harms += [harm for pair in zip(*results, strict=True) for harm in scan_harms(names, *pair)]
        if second:
            save_weights(self.folder.path / SECOND_STAGE, self.start.second_stage_into(second) if harms else second)
        self.folder.save_model(self.start.loaded_into(network) if harms else network, method.F)
        self.folder.finish([])
        if harms:
            kept = f"Adapting did harm, so the starting model is kept: {'; '.join(dict.fromkeys(harms))}."
            return "kept the starting model", [kept]
        before, after = (sum(bool(result.doubts) for result in own) for own in results)
        return f"found no sign of harm on {len(members)} of the scans (doubtful: {before} before, {after} now)", []

    def _labelled_dice(self, members: list[Member], results: list[list[Result]], labels: int) -> np.ndarray:
        """For each model, the mean of each label."""
        scores = []
        for member, *own in zip(members, *results, strict=True):
            truth = self.cohort.read_labels(member.label, read_scan(member.image)).array
            scores.append([[dice(one.mask == n, truth == n) for n in range(1, labels + 1)] for one in own])
        return np.nanmean(scores, 0)

    @cached_property
    def _coarse_examples(self) -> list[Example]:
        batches = (self.trainer.unpack(self.simulated[index]) for index in range(CHECKED_BATCHES))
        return [((batch.x,), batch.M_x.max(1).indices) for batch in batches]

    @cached_property
    def _fine_examples(self) -> list[Example]:
        batches = (
            self.trainer.on_device(self.patches[index]) for index in range(CHECKED_PATCH_BATCHES) if self.patches
        )
        return [((one["fine_image"], one["fine_guides"]), one["fine_label"].max(1).indices) for one in batches]


@torch.no_grad()
def _dice(network: nn.Module, examples: list[Example], labels: int) -> list[float]:
    network.to(examples[0][1].device)
    found = torch.cat([network(*inputs).max(1).indices for inputs, _ in examples]).cpu().numpy()
    true = torch.cat([mask for _, mask in examples]).cpu().numpy()
    return [dice(found == label, true == label) for label in range(1, labels + 1)]


def _result(data: dict[str, Any]) -> Result:
    misfit = data["signs"]["misfit_mm"] if "signs" in data else [np.inf] * 2
    return Result(np.asarray(data["pred"][0]), data["doubts"], misfit)
