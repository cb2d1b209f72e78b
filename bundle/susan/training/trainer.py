"""The training loop, and the state that a resume needs."""

import logging
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Protocol

import torch
from ignite.engine import EventEnum, Events
from monai.engines import Trainer

from susan.errors import SusanError, UsageError
from susan.runtime import ranks
from susan.training.batches import Batches, Tensors
from susan.training.compiling import compile_networks
from susan.training.loading import load_batches
from susan.training.precision import tune_convolutions, uses_bfloat16
from susan.training.run_folder import RunFolder
from susan.training.schedule import Schedule

HISTORY_STEPS = 10  # loss curves keep every tenth step
Losses = Mapping[tuple[str, ...], torch.Tensor | None]  # each by the names of the optimisers that it moves
logger = logging.getLogger(__name__)


class StepEvents(EventEnum):
    """These precede Ignite's ITERATION_COMPLETED in every step, so that handlers may be listed in any order."""

    LEARNED = "learned"  # the time to validate
    VALIDATED = "validated"  # the time to record; a checkpoint comes last, as a resume does not repeat its step


class Handler(Protocol):
    """Something that acts on a trainer's events."""

    def attach(self, trainer: "ResumableTrainer") -> None: ...


@dataclass
class History:
    """What a run has measured and decided so far. Checkpoints store these fields by their names."""

    losses: list[dict[str, float]] = field(default_factory=list)
    validations: list[dict[str, float]] = field(default_factory=list)
    chosen: dict[str, float] = field(default_factory=dict)  # the validation of the weights in models/
    finished: bool = False
    batch_share: float = 1.0  # of each batch, that fits into the GPU's memory
    restarts: list[int] = field(default_factory=list)  # the steps at which training began anew


class ResumableTrainer(Trainer):
    """Trains `method` until `schedule` ends, from the checkpoint in `run_folder` where there is one.

    Ignite sees one endless epoch, because its own resume starts the data again at the first batch. Under torchrun,
    the ranks average their gradients and normalisation statistics at every step, and only the first has handlers.

    Args:
        device: Where the networks learn.
        max_epochs: Passes over the data, as one more limit for the schedule, or None.
        dataset: The batches.
        method: A module that holds all networks, and has `update_average(step)`.
        optimizers: By the names that `losses` gives them.
        schedule: Ends the run, and sets the learning rate.
        run_folder: Where the checkpoint and the model go.
        precision: "float32", "bfloat16", or "auto" for bfloat16 on a processor that has instructions for it.
        train_handlers: What validates, records and saves, in any order.

    Raises:
        UsageError: `max_epochs` or `precision` has a value that it cannot have.
    """

    def __init__(
        self,
        device: torch.device | str,
        max_epochs: int | None,
        dataset: Batches,
        method: Any,
        optimizers: dict[str, torch.optim.Optimizer],
        schedule: Schedule,
        run_folder: RunFolder,
        precision: str = "float32",
        train_handlers: Sequence[Handler] = (),
    ) -> None:
        if max_epochs is not None and (type(max_epochs) is not int or max_epochs < 1):
            raise UsageError(f"--epochs is a whole number from 1; got {max_epochs!r}")
        super().__init__(device, 1, (), epoch_length=sys.maxsize, decollate=False)
        self.dataset = dataset
        self.optimizers = optimizers
        self.schedule = schedule
        self.run_folder = run_folder
        self.method = method.to(self.state.device).to(memory_format=torch.channels_last).train()
        self.epochs = max_epochs
        self.bfloat16 = uses_bfloat16(precision, self.state.device)
        self.history = History()
        self.progress = 0.0
        self.at_end = ExitStack()  # also after an error, which fires no event
        self._rates = {name: [group["lr"] for group in one.param_groups] for name, one in optimizers.items()}
        self.register_events(*StepEvents)
        if ranks.rank() == 0:
            for handler in train_handlers:
                handler.attach(self)
        self._loaders = run_folder.launch.loaders
        if run_folder.launch.compiles:
            compile_networks(self.method)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._stop_if_finished)
        # Ignite would log every error before it raises it. This logger is the trainer's alone.
        self.logger = logging.Logger(type(self).__name__, logging.CRITICAL)

    def run(self) -> None:  # type: ignore[override]
        """Train from the checkpoint, or else from the start, until the schedule ends. The run folder must be open.

        Raises:
            SusanError: A loss is not finite, a loader process died, or not even one slice fits into the GPU's memory.
        """
        checkpoint = ranks.broadcast(self.run_folder.load_checkpoint() if ranks.rank() == 0 else None)
        if checkpoint:
            self._resume(checkpoint)
        if ranks.count() > 1:
            weights = {name: tensor.cpu() for name, tensor in self.method.state_dict().items()}
            self.method.load_state_dict(ranks.broadcast(weights))
        self.schedule.start(self._count_epoch_steps(), checkpoint["seconds"] if checkpoint else 0.0)
        self.progress = ranks.broadcast(self.schedule.progress(self.state.iteration))
        if self.history.finished:
            return
        device = self.state.device
        numbers = map(self.batch_number, count(self.state.iteration))
        with (
            self.at_end,
            tune_convolutions(device, self.bfloat16),
            load_batches(self.dataset, numbers, device, self._loaders) as self.data_loader,
        ):
            try:
                super().run()
            except torch.OutOfMemoryError:
                raise SusanError(
                    "the GPU has too little free memory. The same command resumes, also with --device cpu"
                ) from None

    def batch_number(self, step: int) -> int:
        """Return the number of this rank's batch at `step`. The ranks take the batches in turn."""
        return step * ranks.count() + ranks.rank()

    def checkpoint(self) -> dict[str, Any]:
        """Return all that a resume needs."""
        return {
            "step": self.state.iteration,
            "seconds": self.schedule.elapsed,
            "history": vars(self.history),
            "networks": self.method.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()},
        }

    def facts(self) -> dict[str, object]:
        """Return what the report says of the training, by heading."""
        facts: dict[str, object] = {
            "Steps": f"{self.state.iteration}, in {self.schedule.elapsed / 60:.1f} minutes",
            "Chosen step": self.history.chosen.get("step", "none"),
            "Device": f"{self.state.device}, {'bfloat16' if self.bfloat16 else 'float32'}",
        }
        if self.history.batch_share < 1:
            facts["Batches"] = f"cut to {self.history.batch_share:.0%}, to fit into the GPU's memory"
        return facts

    def autocast(self) -> torch.autocast:
        """Return the context in which networks run at the run's precision."""
        return torch.autocast(self.state.device.type, torch.bfloat16, self.bfloat16)

    def cut_to_fit(self, batch: Tensors) -> Tensors:
        """Return as much of `batch` as there is memory for."""
        return {key: value[: math.ceil(len(value) * self.history.batch_share)] for key, value in batch.items()}

    def to_device(self, batch: Tensors) -> Tensors:
        """Return as much of `batch` as there is memory for, on the trainer's device."""
        return {key: value.to(self.state.device, non_blocking=True) for key, value in self.cut_to_fit(batch).items()}

    def losses(self, step: int, batch: Tensors) -> tuple[Tensors, Losses]:
        """Return the terms to record, and the losses to follow, which may share a graph."""
        raise NotImplementedError

    def learn(self, step: int, batch: Tensors) -> dict[str, float]:
        """Update the networks from one batch, and return the terms of the losses."""
        while True:
            try:
                terms = self._differentiate(step, batch)
                break
            except torch.OutOfMemoryError:
                size = max(map(len, self.cut_to_fit(batch).values()))
                if size == 1:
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
        """Write the present weights into the run folder as its model."""
        raise NotImplementedError

    def _iteration(self, engine: Any, batchdata: Tensors) -> dict[str, float]:
        step = self.state.iteration - 1
        factor = self.schedule.rate(step, self.progress)
        for name, optimizer in self.optimizers.items():
            for group, rate in zip(optimizer.param_groups, self._rates[name], strict=True):
                group["lr"] = rate * factor
        if not self.method.training:  # since a validation
            self.method.train()
        terms = self.learn(step, batchdata)
        if ranks.count() > 1:
            ranks.average([one for one in self.method.buffers() if one.is_floating_point()])
        self.method.update_average(step)
        self.progress = ranks.broadcast(self.schedule.progress(step + 1))  # their clocks differ
        self.history.finished = self.progress >= 1
        if step % HISTORY_STEPS == 0:
            self.history.losses.append({"step": step + 1, **terms})
        self.fire_event(StepEvents.LEARNED)
        self.fire_event(StepEvents.VALIDATED)
        return terms

    def _count_epoch_steps(self) -> int:
        """Return the steps that `max_epochs` allows, or 0 where it sets no limit."""
        if not self.epochs or self.history.finished:
            return 0
        return self.epochs * math.ceil(len(self.dataset) / ranks.count()) + max(self.history.restarts, default=0)

    def _stop_if_finished(self) -> None:
        if self.history.finished:
            self.terminate()

    def _differentiate(self, step: int, batch: Tensors) -> dict[str, float]:
        terms, losses = self.losses(step, batch)
        values = self._require_finite(terms)
        for position, (names, loss) in enumerate(losses.items(), 1):
            if loss is not None:
                loss.backward(inputs=self._parameters(names), retain_graph=position < len(losses))
        return values

    def _parameters(self, names: Iterable[str]) -> list[torch.Tensor]:
        groups = [group for name in names if name in self.optimizers for group in self.optimizers[name].param_groups]
        return [one for group in groups for one in group["params"]]

    def _require_finite(self, terms: Tensors) -> dict[str, float]:
        values = {name: term.item() for name, term in terms.items()}
        broken = [f"the {name} loss is {value}" for name, value in values.items() if not math.isfinite(value)]
        if broken:
            raise SusanError(
                f"training stopped at step {self.state.iteration}, as a loss is not finite: {', '.join(broken)}. "
                "The last checkpoint is kept. Start a new run with a lower learning_rate, or precision float32"
            )
        return values

    def _resume(self, checkpoint: dict[str, Any]) -> None:
        self.method.load_state_dict(checkpoint["networks"])
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(checkpoint["optimizers"][name])
        self.state.iteration = checkpoint["step"]
        self.history = History(**checkpoint["history"])
        if ranks.rank() == 0:
            message = "Training ended at step %d." if self.history.finished else "Resuming after step %d."
            logger.info(message, checkpoint["step"])
