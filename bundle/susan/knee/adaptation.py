"""Adapt a knee model, and keep the starting one where that did harm."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from susan.analysis.metrics import dice
from susan.analysis.verdict import collapse_doubts
from susan.errors import UsageError
from susan.io.atomic import read_json
from susan.io.case import file_digest
from susan.io.read import read_scan
from susan.knee.harm import Result, labelled_harms, scan_harms, simulated_harms
from susan.knee.simulated_batches import SimulatedBatches
from susan.method.job import TrainingJob
from susan.method.trainer import SusanTrainer
from susan.networks.rnet import RNet
from susan.runtime.installation import BUNDLE_ROOT, model_config
from susan.runtime.model import WEIGHTS, check_format, load_tensors
from susan.training.cohort import Member
from susan.training.plan import varied_targets

CHECKED_SCANS = 6
CHECKED_BATCHES = 24


class StartingModel:
    """The weights of the model in `folder`, or of the shipped one."""

    def __init__(self, folder: Path | str | None, knee: bool = True) -> None:
        config, root = read_json(model_config(folder, "inference.json")), Path(folder or BUNDLE_ROOT)
        if knee and not config.get("knee"):
            raise UsageError(f"{root} is from `susan train`; adapt starts from the shipped model or an adapted one")
        if knee and config["model_doubts"]:
            raise UsageError(f"{root} cannot be started from: {config['model_doubts'][0]}")
        check_format(root)
        self.weights, self.digest = load_tensors(root / WEIGHTS["target"]), file_digest(root / WEIGHTS["target"])

    def loaded_into(self, network: RNet) -> RNet:
        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise UsageError("--model has another network than this release adapts; adapt the shipped model") from None
        return network


class AdaptationJob(TrainingJob):
    def __init__(self, trainer: SusanTrainer, start: StartingModel, simulated: SimulatedBatches) -> None:
        super().__init__(trainer)
        self.start, self.simulated = start, simulated

    def conclude(self) -> tuple[str, list[str]]:
        method, evaluator = self.trainer.method, self._evaluator()
        network, names, labelled = evaluator.model.load(), evaluator.labels, self.cohort.labelled[:CHECKED_SCANS]
        members = labelled or varied_targets(self.cohort, CHECKED_SCANS)
        scores, results = [], []
        for weights in (self.start.weights, method.model.state_dict()):
            network.load_state_dict(weights)
            scores.append(self._simulated_dice(network, len(names)))
            results.append([_result(evaluator.process({"image": member.image})) for member in members])
        harms = collapse_doubts(self.trainer.history.chosen, [])
        if labelled:
            harms += labelled_harms(names, *scores, *self._labelled_dice(labelled, results, len(names)))
        else:
            harms += simulated_harms(names, scores[0], scores[1])
            harms += [harm for pair in zip(*results, strict=True) for harm in scan_harms(names, *pair)]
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

    @torch.no_grad()
    def _simulated_dice(self, network: RNet, labels: int) -> list[float]:
        batches = (self.trainer.unpack(self.simulated[index])[:2] for index in range(CHECKED_BATCHES))
        pairs = [torch.stack([network(x).max(1).indices, M_x.max(1).indices]).byte() for x, M_x in batches]
        found, true = torch.cat(pairs, 1).cpu().numpy()
        return [dice(found == label, true == label) for label in range(1, labels + 1)]


def _result(data: dict[str, Any]) -> Result:
    misfit = data["signs"]["misfit_mm"] if "signs" in data else [np.inf] * 2
    return Result(np.asarray(data["pred"][0]), data["doubts"], misfit)
