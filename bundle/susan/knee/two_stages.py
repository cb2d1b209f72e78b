"""Train the two stages of a knee model, together or the second alone."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from susan.knee.cartilage.batches import CartilageBatches
from susan.knee.cartilage.network import CartilageNet
from susan.method.susan import Susan
from susan.method.trainer import SusanTrainer
from susan.runtime.model import SECOND_STAGE, save_weights
from susan.training.averaging import ExponentialAverage
from susan.training.trainer import Losses
from susan.training.validator import Validator

CARTILAGE_AVERAGING = 0.995


class TwoStages(Susan):
    """SUSAN's networks, of which B is the first stage, and the second stage with its moving average.

    Args:
        C: The cartilage network.
        susan: The arguments of `Susan`.
    """

    def __init__(self, C: CartilageNet, **susan: Any) -> None:
        super().__init__(**susan)
        self.C = C
        self.averaged_C = copy.deepcopy(C).requires_grad_(False)
        self._cartilage_average = ExponentialAverage(self.averaged_C, C, CARTILAGE_AVERAGING)

    def cartilage_loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the loss of C on a batch of fine patches. In evaluation mode its average stands in for it."""
        network = self.C if self.training else self.averaged_C
        return self.loss(network(batch["fine_image"], batch["fine_guides"]), batch["fine_label"])

    def update_average(self, step: int) -> None:
        super().update_average(step)
        self._cartilage_average.update(step)


class KneeTrainer(SusanTrainer):
    """Trains `TwoStages`. Its optimiser "C" moves the second stage.

    Args:
        patches: The second stage's batches, where `dataset` has the first's. With None, `dataset` has the second's, and
            the first stage stays as it is.
        arguments: Those of `ResumableTrainer`.
    """

    method: TwoStages

    def __init__(self, patches: CartilageBatches | None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.patches = patches

    def save_model(self) -> None:
        save_weights(self.run_folder.path / SECOND_STAGE, self.method.averaged_C)
        super().save_model()

    def losses(self, step: int, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], Losses]:
        terms: dict[str, Tensor] = {}
        losses: Losses = {}
        if self.patches is not None:
            terms, losses = super().losses(step, batch)
            batch = self.patches[self.batch_number(step)]
        with self.autocast():
            loss = self.method.cartilage_loss(self.to_device(batch))
        return terms | {"cartilage": loss}, {**losses, ("C",): loss}


class CartilageValidation(Validator[KneeTrainer]):
    """Chooses the second stage's weights by their loss on other knees than it learns from.

    Args:
        dataset: The patches of those knees.
        batches: How many of its batches are taken.
        times: How often a run is validated.
    """

    def __init__(self, dataset: CartilageBatches, batches: int, times: int) -> None:
        super().__init__(times)
        self.dataset = dataset
        self.batches = batches

    @torch.no_grad()
    def measure(self, trainer: KneeTrainer) -> dict[str, float]:
        method = trainer.method.eval()
        losses = [method.cartilage_loss(trainer.to_device(self.dataset[index])).item() for index in range(self.batches)]
        return {"loss": float(np.mean(losses))}
