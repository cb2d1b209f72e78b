"""Choose the weights, and watch for a collapse, with no target label."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Events

from susan.errors import SusanError
from susan.method.trainer import SusanTrainer
from susan.training.batches import SliceBatches
from susan.training.losses import one_hot
from susan.training.trainer import ResumableTrainer


class Choice:
    """Measures `times` times over the schedule, and saves the weights of the lowest "loss"."""

    def __init__(self, times: int) -> None:
        self.times = times

    def attach(self, trainer: ResumableTrainer) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._when_due)

    def measure(self, trainer: Any) -> dict[str, float]:
        raise NotImplementedError

    def _when_due(self, trainer: ResumableTrainer) -> None:
        history = trainer.history
        part = int(trainer.progress * self.times + 1e-9)
        if part <= (history.validations[-1]["part"] if history.validations else 0):
            return
        figures = {"step": trainer.state.iteration, "part": part} | self.measure(trainer)
        if not np.isfinite(figures["loss"]):
            raise SusanError(f"training stopped at step {figures['step']}, as the validation loss is not finite")
        history.validations.append(figures)
        if not history.chosen or figures["loss"] < history.chosen["loss"]:
            trainer.save_model()
            history.chosen = figures


class Validation(Choice):
    """SUSAN's losses and signs of collapse, always on the same batches.

    Args:
        criterion: The weight of each term in the loss.
        max_batches: None takes a whole epoch of `dataset`.
    """

    def __init__(
        self,
        dataset: SliceBatches,
        criterion: Mapping[str, float],
        labels: Sequence[str],
        times: int,
        max_batches: int | None = None,
    ) -> None:
        super().__init__(times)
        self.dataset = dataset
        self.criterion = criterion
        self.labels = labels
        self.batches = min(max_batches or len(dataset), len(dataset))

    @torch.no_grad()
    def measure(self, trainer: SusanTrainer) -> dict[str, float]:
        method = trainer.method.eval()
        values: dict[str, list[float]] = defaultdict(list)
        areas = torch.zeros(4, len(self.labels))  # of the labels, B's masks, F's masks, and the overlap of those two
        for index in range(self.batches):
            x, M_x, y, M_y, _ = trainer.unpack(self.dataset[index])
            with trainer.seeded(index, 1), trainer.autocast():
                result = method.generator_pass(x, M_x, y, M_y=M_y)
                terms = {**result.terms, "discriminator": method.discriminator_loss(x, y, result)}
                M_b = one_hot(method.model(y if len(y) else x))
                M_f = one_hot(method.F(y)) if method.F else M_b
            areas += torch.stack([mask.sum((0, 2, 3))[1:] for mask in (M_x, M_b, M_f, M_b * M_f)]).cpu()
            if result.F_x is not None:
                pair = torch.stack([x[: len(result.F_x)].flatten(), result.F_x.flatten()])
                terms["correlation"] = pair.corrcoef()[0, 1].nan_to_num()
                terms["contrast"] = pair[1].std() / pair[0].std().clamp(min=1e-6)
            for name, term in terms.items():
                if term is not None:
                    values[name].append(term.item())
        figures = {name: float(np.mean(batches)) for name, batches in values.items()}
        figures["loss"] = sum(weight * figures.get(name, 0.0) for name, weight in self.criterion.items())
        if method.F:
            figures["agreement"] = (2 * areas[3] / (areas[1] + areas[2]).clamp(min=1)).mean().item()
        for name, labelled, found in zip(self.labels, areas[0].tolist(), areas[1].tolist(), strict=True):
            if labelled:
                figures[f"share {name}"] = found / labelled
        return figures
