"""The training loop, and the state that a resume needs."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import Trainer

from susan.engines.run_folder import RunFolder
from susan.engines.schedule import Schedule
from susan.errors import SusanError, UsageError

HISTORY_STEPS = 10  # loss curves keep every tenth step
logger = logging.getLogger(__name__)


@dataclass
class History:
    losses: list[dict[str, float]] = field(default_factory=list)
    validations: list[dict[str, float]] = field(default_factory=list)
    chosen: dict[str, float] = field(default_factory=dict)  # the validation of the weights in models/
    finished: bool = False


class ResumableTrainer(Trainer):
    """Trains `method` until `schedule` ends, from the checkpoint in `run_folder` where there is one.

    Ignite sees one endless epoch, because its own resume starts the data again at the first batch.

    Args:
        dataset: Item n is batch n. It has a `seed`, and the length of an epoch.
        max_epochs: Passes over the data, as one more limit for the schedule.
        precision: "float32", "bfloat16", or "auto" for bfloat16 on a processor that has instructions for it.
    """

    def __init__(
        self,
        device: torch.device | str,
        max_epochs: int | None,
        dataset: Any,
        method: Any,
        optimizers: dict[str, torch.optim.Optimizer],
        schedule: Schedule,
        run_folder: RunFolder,
        precision: str = "float32",
        train_handlers: Sequence[Any] = (),
    ) -> None:
        if precision not in ("auto", "float32", "bfloat16"):
            raise UsageError(f"precision is auto, float32 or bfloat16; got {precision!r}")
        if max_epochs is not None and (type(max_epochs) is not int or max_epochs < 1):
            raise UsageError(f"--epochs is a whole number from 1; got {max_epochs!r}")
        super().__init__(device, 1, (), epoch_length=sys.maxsize, decollate=False)
        self.dataset, self.optimizers, self.schedule, self.run_folder = dataset, optimizers, schedule, run_folder
        self.method = method.to(self.state.device).to(memory_format=torch.channels_last)
        self.epochs = max_epochs
        self.bfloat16 = precision == "bfloat16" or (precision == "auto" and _has_bfloat16(self.state.device))
        self.history = History()
        self.progress = 0.0
        self._rates = [[group["lr"] for group in optimizer.param_groups] for optimizer in optimizers.values()]
        self._register_handlers(train_handlers)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._stop_if_finished)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error before it raises it

    def run(self) -> None:  # type: ignore[override]
        """The run folder must be open."""
        seconds = self._resume(self.run_folder.load_checkpoint())
        self.schedule.start(
            self.epochs * len(self.dataset) if self.epochs and not self.history.finished else None, seconds
        )
        if not self.history.finished:
            self.data_loader = (self.dataset[step] for step in count(self.state.iteration))
            super().run()

    def checkpoint(self) -> dict[str, Any]:
        return {
            "step": self.state.iteration,
            "seconds": self.schedule.elapsed,
            "history": vars(self.history),
            "networks": self.method.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()},
        }

    def facts(self) -> dict[str, Any]:
        return {
            "Steps": f"{self.state.iteration}, in {self.schedule.elapsed / 60:.1f} minutes",
            "Chosen step": self.history.chosen.get("step", "none"),
            "Device": f"{self.state.device}, {'bfloat16' if self.bfloat16 else 'float32'}",
        }

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.state.device.type, torch.bfloat16, self.bfloat16)

    def learn(self, step: int, batch: dict[str, torch.Tensor]) -> dict[str, float]:
        """Update the networks. Returns the losses."""
        raise NotImplementedError

    def save_model(self) -> None:
        raise NotImplementedError

    def _iteration(self, engine: Any, batchdata: dict[str, torch.Tensor]) -> dict[str, float]:
        step = self.state.iteration - 1
        factor = self.schedule.rate(step)
        for optimizer, rates in zip(self.optimizers.values(), self._rates, strict=True):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * factor
        self.method.train()
        terms = self.learn(step, batchdata)
        self.method.update_average(step)
        self.progress = self.schedule.progress(step + 1)
        self.history.finished = self.progress >= 1
        if step % HISTORY_STEPS == 0:
            self.history.losses.append({"step": step + 1, **terms})
        return terms

    def _stop_if_finished(self) -> None:
        if self.history.finished:
            self.terminate()

    def _descend(self, loss: torch.Tensor, *names: str) -> None:
        optimizers = [self.optimizers[name] for name in names if name in self.optimizers]
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()

    def _finite(self, terms: dict[str, torch.Tensor]) -> dict[str, float]:
        values = {name: term.item() for name, term in terms.items()}
        if broken := [f"the {name} loss is {value}" for name, value in values.items() if not np.isfinite(value)]:
            raise SusanError(
                f"training stopped at step {self.state.iteration}, as a loss is not finite: {', '.join(broken)}. "
                "The last checkpoint is kept. Start a new run with a lower learning_rate, or precision float32"
            )
        return values

    def _resume(self, checkpoint: dict[str, Any] | None) -> float:
        if checkpoint is None:
            return 0.0
        self.method.load_state_dict(checkpoint["networks"])
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(checkpoint["optimizers"][name])
        self.state.iteration, self.history = checkpoint["step"], History(**checkpoint["history"])
        logger.info(
            "%s step %d.", "Training ended at" if self.history.finished else "Resuming after", checkpoint["step"]
        )
        return checkpoint["seconds"]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
