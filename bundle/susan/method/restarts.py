"""Start a training again whose translations have turned into the negative image."""

import logging
from typing import Any

import numpy as np
from torch import Tensor

from susan.analysis.verdict import NEGATIVE
from susan.method.susan import GeneratorPass
from susan.method.trainer import SusanTrainer
from susan.method.validation import correlate
from susan.runtime import ranks
from susan.training.batches import Tensors

MOST_RESTARTS = 2  # after those, the two contrasts may really be each other's negative
WATCHES = 3  # in each attempt
LEAST_PULL_STEPS = 150
logger = logging.getLogger(__name__)


class RestartingTrainer(SusanTrainer):
    """Goes back to its first weights where F(x) is the negative of x, and pulls toward the identity for longer.

    The lost steps do not count toward `max_epochs`, but they do toward the other limits.

    Args:
        watch_steps: The translations are judged at the first three multiples of this in each attempt.
        arguments: Those of `ResumableTrainer`.
    """

    def __init__(self, watch_steps: int = 300, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.watch_steps = watch_steps
        self._pull_steps = self.method.translation.identity_steps if self.method.translation else 0
        weights = self.method.state_dict() if self.method.translation else {}
        self._first_weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}

    def observe(self, x: Tensor, result: GeneratorPass) -> Tensors:
        return {} if result.F_x is None else {"correlation": correlate(x, result.F_x.detach())}

    def learn(self, step: int, batch: Tensors) -> dict[str, float]:
        restarts = self.history.restarts
        if translation := self.method.translation:
            if self._is_negative(step):
                self._restart(step)
            if restarts:
                translation.identity_steps = restarts[-1] + max(self._pull_steps, LEAST_PULL_STEPS) * 2 ** len(restarts)
        return super().learn(step, batch)

    def facts(self) -> dict[str, object]:
        steps = ", ".join(map(str, self.history.restarts))
        return super().facts() | ({"Started again at step": steps} if steps else {})

    def _is_negative(self, step: int) -> bool:
        watch, rest = divmod(step - max(self.history.restarts, default=0), self.watch_steps)
        if rest or not 0 < watch <= WATCHES or len(self.history.restarts) >= MOST_RESTARTS:
            return False
        recent = [row["correlation"] for row in self.history.losses if row["step"] > step - self.watch_steps / 3]
        return ranks.broadcast(bool(recent and np.mean(recent) < NEGATIVE))

    def _restart(self, step: int) -> None:
        logger.warning("The translations are negatives of their inputs, so training starts again.")
        self.method.load_state_dict(self._first_weights)
        for optimizer in self.optimizers.values():
            optimizer.state.clear()
        self.history.chosen = {}
        self.history.restarts.append(step)
        self.schedule.limit_steps(self._count_epoch_steps())
