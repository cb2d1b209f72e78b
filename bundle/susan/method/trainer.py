"""SUSAN's step: generators and discriminators learn from one forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from monai.transforms import Randomizable

from susan.method.susan import Batch, Susan
from susan.training.trainer import Losses, ResumableTrainer


class SusanTrainer(ResumableTrainer):
    """Its `optimizers` are "B" and, with translation, "F" and "D"."""

    method: Susan

    @contextmanager
    def seeded(self, *key: int) -> Iterator[None]:
        """Within it, dropout and augmentation depend on the run's seed and `key` alone."""
        device = self.state.device
        method = self.method
        seeds = np.random.SeedSequence([self.dataset.seed, *key]).generate_state(3).tolist()
        for augmentation in (method.augmentation, method.self_training and method.self_training.augmentation):
            if isinstance(augmentation, Randomizable):
                augmentation.set_random_state(seeds.pop())
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            (torch.manual_seed if device.type == "cuda" else torch.default_generator.manual_seed)(seeds.pop())
            yield

    def on_device(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return {key: value.to(self.state.device, non_blocking=True) for key, value in self.fitting(batch).items()}

    def unpack(self, batch: dict[str, torch.Tensor]) -> Batch:
        moved = self.on_device(batch)
        labelled = (moved["labelled"], moved["labelled_label"]) if "labelled" in moved else None
        return Batch(moved["image"], moved["label"], moved["target"], moved.get("target_label"), labelled)

    def save_model(self) -> None:
        self.run_folder.save_model(self.method.model, self.method.F)

    def losses(self, step: int, batch: dict[str, torch.Tensor]) -> tuple[dict[str, torch.Tensor], Losses]:
        method = self.method
        (x, M_x, y, M_y, labelled) = self.unpack(batch)
        with self.seeded(self.batch_number(step)), self.autocast():
            result = method.generator_pass(x, M_x, y, self.progress, step, M_y, labelled)
            judging = method.discriminator_loss(x, y, result)
        terms = result.terms | ({} if judging is None else {"discriminator": judging})
        return terms, {("D",): judging, ("B", "F"): method.generator_loss(result)}
