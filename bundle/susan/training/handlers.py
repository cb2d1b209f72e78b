"""What a training run shows and saves as it goes."""

import sys
import time
from pathlib import Path

from ignite.engine import Events
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from susan.runtime.model import save_tensors
from susan.training.trainer import ResumableTrainer, StepEvents


class Checkpoints:
    """Saves what a resume needs, now and then and at the end, but never after an error.

    Args:
        steps: A checkpoint is written at every multiple of this.
        seconds: One is also written before so much time would have passed since the last.
    """

    def __init__(self, steps: int, seconds: float) -> None:
        self.steps = steps
        self.seconds = seconds

    def attach(self, trainer: ResumableTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._save_if_due)

    def _start(self) -> None:
        self._saved_at = time.monotonic()
        self._stepped_at = self._saved_at

    def _save_if_due(self, trainer: ResumableTrainer) -> None:
        now = time.monotonic()
        step = trainer.state.iteration
        next_step_ends = now + (now - self._stepped_at)
        if step % self.steps == 0 or next_step_ends - self._saved_at >= self.seconds or trainer.history.finished:
            trainer.run_folder.save_checkpoint(trainer.checkpoint())
            self._saved_at = now
        self._stepped_at = time.monotonic()


class Progress:
    """Shows a bar with the time left. In a log file it is drawn twice a minute."""

    def attach(self, trainer: ResumableTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._update)

    def _start(self, trainer: ResumableTrainer) -> None:
        self._bar = tqdm(
            total=1000,
            initial=int(1000 * trainer.schedule.progress(trainer.state.iteration)),
            bar_format="Training {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}",
            mininterval=0.5 if sys.stderr.isatty() else 30,
            maxinterval=60,
            miniters=0,
            smoothing=0.05,
        )
        trainer.at_end.callback(self._bar.close)

    def _update(self, trainer: ResumableTrainer) -> None:
        self._bar.set_postfix_str(f"step {trainer.state.iteration}", refresh=False)
        self._bar.update(int(1000 * trainer.progress) - self._bar.n)


class TensorBoardScalars:
    """Writes the run's history to RUN/tensorboard."""

    def attach(self, trainer: ResumableTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(StepEvents.VALIDATED, self._write)

    def _start(self, trainer: ResumableTrainer) -> None:
        folder = trainer.run_folder.path / "tensorboard"
        self._writer = SummaryWriter(str(folder), purge_step=trainer.state.iteration + 1, flush_secs=20)
        trainer.at_end.callback(self._writer.close)

    def _write(self, trainer: ResumableTrainer) -> None:
        step = trainer.state.iteration
        for group, rows in (("training", trainer.history.losses), ("validation", trainer.history.validations)):
            if rows and rows[-1]["step"] == step:
                for name in rows[-1].keys() - {"step", "part"}:
                    self._writer.add_scalar(f"{group}/{name}", rows[-1][name], step)


class TranslatorSnapshots:
    """Keeps F's weights at every validation, as RUN/checkpoints/forward/<step>.pt."""

    FOLDER = Path("checkpoints/forward")

    def attach(self, trainer: ResumableTrainer) -> None:
        trainer.add_event_handler(StepEvents.VALIDATED, self._save_if_due)

    def _save_if_due(self, trainer: ResumableTrainer) -> None:
        step = trainer.state.iteration
        validations = trainer.history.validations
        if trainer.method.F and validations and validations[-1]["step"] == step:
            save_tensors(trainer.run_folder.path / self.FOLDER / f"{step}.pt", trainer.method.F.state_dict())
