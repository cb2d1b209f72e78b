"""Choose the weights, and watch for a collapse, with no target label."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from susan.method.trainer import SusanTrainer
from susan.training.batches import Batches
from susan.training.losses import one_hot
from susan.training.validator import Validator


def correlate(x: torch.Tensor, F_x: torch.Tensor) -> torch.Tensor:
    """Return the correlation of the translations `F_x` with the first slices of `x`, which they were made from."""
    return torch.stack([x[: len(F_x)].flatten(), F_x.flatten()]).corrcoef()[0, 1].nan_to_num()


class Validation(Validator[SusanTrainer]):
    """Measures SUSAN's losses and the signs of a collapse, always on the same batches.

    Args:
        dataset: The validation batches.
        criterion: The weight of each term in the loss that chooses the weights.
        labels: The names of labels 1 to N.
        times: How often a run is validated.
        max_batches: How many batches are taken. None takes a whole epoch of `dataset`.
    """

    def __init__(
        self,
        dataset: Batches,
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
            with trainer.seed_randomness(index, 1), trainer.autocast():
                result = method.generator_pass(x, M_x, y, M_y=M_y)
                terms = {**result.terms, "discriminator": method.discriminator_loss(x, y, result)}
                M_b = one_hot(method.model(y if len(y) else x))
                M_f = one_hot(method.F(y)) if method.F else M_b
            areas += torch.stack([mask.sum((0, 2, 3))[1:] for mask in (M_x, M_b, M_f, M_b * M_f)]).cpu()
            if result.F_x is not None:
                terms["correlation"] = correlate(x, result.F_x)
                terms["contrast"] = result.F_x.std() / x[: len(result.F_x)].std().clamp(min=1e-6)
            for name, term in terms.items():
                if term is not None:
                    values[name].append(term.item())
        figures = {name: float(np.mean(batches)) for name, batches in values.items()}
        figures["loss"] = sum(weight * figures.get(name, 0.0) for name, weight in self.criterion.items())
        in_labels, by_B, by_F, by_both = areas
        if method.F:
            figures["agreement"] = (2 * by_both / (by_B + by_F).clamp(min=1)).mean().item()
        for name, labelled, found in zip(self.labels, in_labels.tolist(), by_B.tolist(), strict=True):
            if labelled:
                figures[f"share {name}"] = found / labelled
        return figures
