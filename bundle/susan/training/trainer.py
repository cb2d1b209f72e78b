"""The training loop, and the state that a resume needs."""

import logging
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import Trainer

from susan.errors import SusanError, UsageError
from susan.runtime import ranks
from susan.training.compiling import compile_networks
from susan.training.loading import loaded
from susan.training.run_folder import RunFolder
from susan.training.schedule import Schedule

HISTORY_STEPS = 10  # loss curves keep every tenth step
Losses = Mapping[tuple[str, ...], torch.Tensor | None]  # each by the names of the optimisers that it moves
logger = logging.getLogger(__name__)


@dataclass
class History:
    losses: list[dict[str, float]] = field(default_factory=list)
    validations: list[dict[str, float]] = field(default_factory=list)
    chosen: dict[str, float] = field(default_factory=dict)  # the validation of the weights in models/
    finished: bool = False
    batch_share: float = 1.0  # of each batch, that fits into the GPU's memory


class ResumableTrainer(Trainer):
    """Trains `method` until `schedule` ends, from the checkpoint in `run_folder` where there is one.

    Ignite sees one endless epoch, because its own resume starts the data again at the first batch. Under torchrun,
    the ranks average their gradients and normalisation statistics at every step, and only the first has handlers.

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
        self.dataset = dataset
        self.optimizers = optimizers
        self.schedule = schedule
        self.run_folder = run_folder
        self.method = method.to(self.state.device).to(memory_format=torch.channels_last).train()
        self.epochs = max_epochs
        self.bfloat16 = precision == "bfloat16" or (precision == "auto" and _has_bfloat16(self.state.device))
        self.history = History()
        self.progress = 0.0
        self.at_end = ExitStack()  # also after an error, which fires no event
        self._rates = [[group["lr"] for group in optimizer.param_groups] for optimizer in optimizers.values()]
        self._register_handlers(() if ranks.rank() else train_handlers)
        self._loaders = run_folder.launch.loaders
        if run_folder.launch.compiles:
            compile_networks(self.method)
        if self.state.device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        self.add_event_handler(Events.ITERATION_COMPLETED, self._stop_if_finished)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error before it raises it

    def run(self) -> None:  # type: ignore[override]
        """The run folder must be open."""
        seconds = self._resume(ranks.of_first(None if ranks.rank() else self.run_folder.load_checkpoint()))
        if ranks.count() > 1:
            self.method.load_state_dict(
                ranks.of_first({key: one.cpu() for key, one in self.method.state_dict().items()})
            )
        epoch_steps = -(-len(self.dataset) // ranks.count()) if self.epochs and not self.history.finished else 0
        self.schedule.start((self.epochs or 0) * epoch_steps, seconds)
        self.progress = ranks.of_first(self.schedule.progress(self.state.iteration))
        if not self.history.finished:
            numbers = map(self.batch_number, count(self.state.iteration))
            with self.at_end, loaded(self.dataset, numbers, self.state.device, self._loaders) as self.data_loader:
                try:
                    super().run()
                except torch.OutOfMemoryError:
                    raise SusanError(
                        "the GPU has too little free memory. The same command resumes, also with --device cpu"
                    ) from None

    def batch_number(self, step: int) -> int:
        """The ranks take the batches in turn."""
        return step * ranks.count() + ranks.rank()

    def checkpoint(self) -> dict[str, Any]:
        return {
            "step": self.state.iteration,
            "seconds": self.schedule.elapsed,
            "history": vars(self.history),
            "networks": self.method.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()},
        }

    def facts(self) -> dict[str, Any]:
        share = self.history.batch_share
        return {
            "Steps": f"{self.state.iteration}, in {self.schedule.elapsed / 60:.1f} minutes",
            "Chosen step": self.history.chosen.get("step", "none"),
            "Device": f"{self.state.device}, {'bfloat16' if self.bfloat16 else 'float32'}",
        } | ({"Batches": f"cut to {share:.0%}, to fit into the GPU's memory"} if share < 1 else {})

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.state.device.type, torch.bfloat16, self.bfloat16)

    def fitting(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """As much of `batch` as there is memory for."""
        return {key: value[: math.ceil(len(value) * self.history.batch_share)] for key, value in batch.items()}

    def losses(self, step: int, batch: dict[str, torch.Tensor]) -> tuple[dict[str, torch.Tensor], Losses]:
        """The terms to record, and the losses to follow, which may share a graph."""
        raise NotImplementedError

    def learn(self, step: int, batch: dict[str, torch.Tensor]) -> dict[str, float]:
        """Update the networks. Returns the terms of the losses."""
        while True:
            try:
                terms = self._differentiate(step, batch)
                break
            except torch.OutOfMemoryError:
                if (size := max(map(len, self.fitting(batch).values()))) == 1:
                    raise
            self.history.batch_share /= 2
            logger.warning("A batch of %d does not fit into the GPU's memory; going on with half.", size)
            self.method.train().zero_grad()
        # The ranks meet only here, so each may have tried as often as it had to.
        ranks.average([one.grad for one in self._parameters(self.optimizers) if one.grad is not None])
        for optimizer in self.optimizers.values():
            optimizer.step()
            optimizer.zero_grad()
        return terms

    def save_model(self) -> None:
        raise NotImplementedError

    def _iteration(self, engine: Any, batchdata: dict[str, torch.Tensor]) -> dict[str, float]:
        step = self.state.iteration - 1
        factor = self.schedule.rate(step, self.progress)
        for optimizer, rates in zip(self.optimizers.values(), self._rates, strict=True):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * factor
        if not self.method.training:  # since a validation
            self.method.train()
        terms = self.learn(step, batchdata)
        if ranks.count() > 1:
            ranks.average([one for one in self.method.buffers() if one.is_floating_point()])
        self.method.update_average(step)
        self.progress = ranks.of_first(self.schedule.progress(step + 1))  # their clocks differ
        self.history.finished = self.progress >= 1
        if step % HISTORY_STEPS == 0:
            self.history.losses.append({"step": step + 1, **terms})
        return terms

    def _stop_if_finished(self) -> None:
        if self.history.finished:
            self.terminate()

    def _differentiate(self, step: int, batch: dict[str, torch.Tensor]) -> dict[str, float]:
        terms, losses = self.losses(step, batch)
        values = self._finite(terms)
        for position, (names, loss) in enumerate(losses.items(), 1):
            if loss is not None:
                loss.backward(inputs=self._parameters(names), retain_graph=position < len(losses))
        return values

    def _parameters(self, names: Iterable[str]) -> list[torch.Tensor]:
        groups = [group for name in names if name in self.optimizers for group in self.optimizers[name].param_groups]
        return [one for group in groups for one in group["params"]]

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
        self.state.iteration = checkpoint["step"]
        self.history = History(**checkpoint["history"])
        if not ranks.rank():
            logger.info(
                "%s step %d.", "Training ended at" if self.history.finished else "Resuming after", checkpoint["step"]
            )
        return checkpoint["seconds"]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
