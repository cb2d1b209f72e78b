"""Choose the weights that become a run's model."""

import math
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from susan.errors import SusanError
from susan.training.trainer import ResumableTrainer, StepEvents

SomeTrainer = TypeVar("SomeTrainer", bound=ResumableTrainer)


class Validator(ABC, Generic[SomeTrainer]):
    """Validates a run at even intervals of its schedule, and saves the weights that have the lowest "loss".

    Args:
        times: How often the run is validated. The last time is at its end.
    """

    def __init__(self, times: int) -> None:
        self.times = times

    def attach(self, trainer: SomeTrainer) -> None:
        trainer.add_event_handler(StepEvents.LEARNED, self._validate_if_due)

    @abstractmethod
    def measure(self, trainer: SomeTrainer) -> dict[str, float]:
        """Return the figures of the present weights, of which one is "loss"."""

    def _validate_if_due(self, trainer: SomeTrainer) -> None:
        history = trainer.history
        part = int(trainer.progress * self.times + 1e-9)
        last_part = history.validations[-1]["part"] if history.validations else 0
        if part <= last_part:
            return
        figures = {"step": trainer.state.iteration, "part": part} | self.measure(trainer)
        if not math.isfinite(figures["loss"]):
            raise SusanError(f"training stopped at step {figures['step']}, as the validation loss is not finite")
        history.validations.append(figures)
        if not history.chosen or figures["loss"] < history.chosen["loss"]:
            trainer.save_model()
            history.chosen = figures
