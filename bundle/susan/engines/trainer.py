"""The training loop: alternating updates, and the state that a resume needs."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import Trainer
from monai.transforms import Randomizable

from susan.engines.batches import SliceBatches
from susan.engines.method import Batch, Susan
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


class SusanTrainer(Trainer):
    """Trains `method` until `schedule` ends, from the checkpoint in `run_folder` where there is one.

    Ignite sees one endless epoch, because its own resume starts the data again at the first batch.

    Args:
        optimizers: "B" and, with translation, "F" and "D".
        max_epochs: Passes over the source slices, as one more limit for the schedule.
        precision: "float32", "bfloat16", or "auto" for bfloat16 on a processor that has instructions for it.
    """

    def __init__(
        self,
        device: torch.device | str,
        max_epochs: int | None,
        dataset: SliceBatches,
        method: Susan,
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
        self.method = method.to(self.state.device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.epoch_steps = max_epochs and max_epochs * len(dataset)
        self.bfloat16 = precision == "bfloat16" or (precision == "auto" and _has_bfloat16(self.state.device))
        self.history = History()
        self.progress = 0.0
        self._rates = [[group["lr"] for group in optimizer.param_groups] for optimizer in optimizers.values()]
        self._register_handlers(train_handlers)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._stop_if_finished)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error before it raises it

    def run(self) -> None:  # type: ignore[override]
        """The run folder must be open."""
        self.schedule.start(self.epoch_steps, self._resume(self.run_folder.load_checkpoint()))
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

    @contextmanager
    def seeded(self, *key: int) -> Iterator[None]:
        """Within it, dropout and augmentation depend on the run's seed and `key` alone."""
        device, method = self.state.device, self.method
        seeds = np.random.SeedSequence([self.dataset.seed, *key]).generate_state(3).tolist()
        for augmentation in (method.augmentation, method.self_training and method.self_training.augmentation):
            if isinstance(augmentation, Randomizable):
                augmentation.set_random_state(seeds.pop())
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(seeds.pop())
            yield

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.state.device.type, torch.bfloat16, self.bfloat16)

    def unpack(self, batch: dict[str, torch.Tensor]) -> Batch:
        keys = [key for key in ("image", "label", "target", "target_label") if key in batch]
        return Batch(*(batch[key].to(self.state.device) for key in keys))

    def _iteration(self, engine: Any, batchdata: dict[str, torch.Tensor]) -> dict[str, float]:
        step, method = self.state.iteration - 1, self.method.train()
        x, M_x, y, M_y = self.unpack(batchdata)
        factor = self.schedule.rate(step)
        for optimizer, rates in zip(self.optimizers.values(), self._rates, strict=True):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * factor

        method.discriminators.requires_grad_(False)
        with self.seeded(step), self.autocast():
            result = method.generator_pass(x, M_x, y, self.schedule.progress(step), step, M_y)
        terms = self._finite(result.terms)
        self._descend(method.generator_loss(result), "B", "F")

        method.discriminators.requires_grad_(True)
        with self.autocast():
            loss = method.discriminator_loss(x, y, result)
        if loss is not None:
            terms |= self._finite({"discriminator": loss})
            self._descend(loss, "D")

        method.update_average(step)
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
