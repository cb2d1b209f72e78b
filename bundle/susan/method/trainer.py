"""SUSAN's step: generators and discriminators learn from one forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from monai.transforms import Randomizable

from susan.method.susan import Batch, GeneratorPass, Susan
from susan.training.batches import Tensors
from susan.training.trainer import Losses, ResumableTrainer


class SusanTrainer(ResumableTrainer):
    """Trains a `Susan`, with the arguments of `ResumableTrainer`.

    Its `optimizers` are "B" and, with translation, "F" and "D".
    """

    method: Susan

    @contextmanager
    def seed_randomness(self, *key: int) -> Iterator[None]:
        """Within this context, dropout and augmentation depend on the run's seed and `key` alone."""
        device = self.state.device
        method = self.method
        seeds = np.random.SeedSequence([self.dataset.seed, *key]).generate_state(3).tolist()
        for augmentation in (method.augmentation, method.self_training and method.self_training.augmentation):
            if isinstance(augmentation, Randomizable):
                augmentation.set_random_state(seeds.pop())
        is_cuda = device.type == "cuda"
        seed_torch = torch.manual_seed if is_cuda else torch.default_generator.manual_seed
        with torch.random.fork_rng([device] if is_cuda else []):
            seed_torch(seeds.pop())
            yield

    def unpack(self, batch: Tensors) -> Batch:
        """Return a batch on the device, in the paper's symbols."""
        moved = self.to_device(batch)
        labelled = (moved["labelled"], moved["labelled_label"]) if "labelled" in moved else None
        return Batch(moved["image"], moved["label"], moved["target"], moved.get("target_label"), labelled)

    def save_model(self) -> None:
        self.run_folder.save_model(self.method.model, self.method.F)

    def observe(self, x: torch.Tensor, result: GeneratorPass) -> Tensors:
        """Return what is recorded of a step beside its losses."""
        return {}

    def losses(self, step: int, batch: Tensors) -> tuple[Tensors, Losses]:
        method = self.method
        x, M_x, y, M_y, labelled = self.unpack(batch)
        with self.seed_randomness(self.batch_number(step)), self.autocast():
            result = method.generator_pass(x, M_x, y, self.progress, step, M_y, labelled)
            discriminator_loss = method.discriminator_loss(x, y, result)
        terms = result.terms | ({} if discriminator_loss is None else {"discriminator": discriminator_loss})
        return terms | self.observe(x, result), {("D",): discriminator_loss, ("B", "F"): method.generator_loss(result)}
