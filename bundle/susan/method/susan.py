"""SUSAN (Liu, Magn Reson Med 2019; 81: 3330) in the paper's symbols, with four further terms.

x is a batch of source slices with masks M_x, and y a batch of target slices. F maps x to the target contrast and
segments it; B maps y to the source contrast and segments it (equations 7, 10 and 11).
"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from susan.networks.rnet import RNet
from susan.training.averaging import ExponentialAverage
from susan.training.losses import LeastSquaresGanLoss, LogGanLoss, one_hot

Augmentation = Callable[[dict[str, Tensor]], dict[str, Tensor]]


class Batch(NamedTuple):
    """The slices of one step, on the device."""

    x: Tensor
    M_x: Tensor
    y: Tensor
    M_y: Tensor | None = None  # pseudo-labels; without them, self-training makes its own
    labelled: tuple[Tensor, Tensor] | None = None  # target slices with their true masks


@dataclass(eq=False)
class Translation:
    """The half of the method that a recipe without translation leaves out.

    Args:
        F: Translates source slices to the target contrast, and segments them.
        D_X: Tells real source slices from B's translations.
        D_Y: Tells real target slices from F's translations.
        gan_loss: The adversarial loss.
        batch: How many slices of each contrast in a batch are translated.
        identity_steps: For so many steps, the "identity" term pulls each translation toward its input. Without it, a
            network that draws its translations from nothing is as likely to learn the negative image.
        separate_statistics: Whether B normalises translated and real target slices each by their own statistics, and
            keeps only those of the real ones.
    """

    F: RNet
    D_X: nn.Module
    D_Y: nn.Module
    gan_loss: LogGanLoss | LeastSquaresGanLoss
    batch: int
    identity_steps: int = 0
    separate_statistics: bool = False


@dataclass(eq=False)
class SelfTraining:
    """B learns the masks that its own average gives target slices, from augmented copies of those.

    Args:
        start: The share of the schedule after which this begins.
        least_steps: It does not begin before this step, since the masks of a young B would lock its errors in.
        batch: How many target slices of a batch take part.
        augmentation: Changes the "image" of a batch, and with it the "label".
    """

    start: float
    least_steps: int
    batch: int
    augmentation: Augmentation


class Lesson(NamedTuple):
    """Images for B to segment, the masks that it should give, and the name of the loss term that compares them."""

    term: str
    images: Tensor
    masks: Tensor


@dataclass
class GeneratorPass:
    """The loss terms of one batch, its translations, and what the discriminators make of those."""

    terms: dict[str, Tensor]
    F_x: Tensor | None = None
    B_y: Tensor | None = None
    D_Y_F_x: Tensor | None = None
    D_X_B_y: Tensor | None = None


class Susan(nn.Module):
    """All networks of a run, and their losses.

    Args:
        B: Segments target slices, and translates them to the source contrast.
        segmentation_loss: Compares class logits with a one-hot mask.
        weights: Of the terms "cycle", "gan" and "seg" (equation 9), "direct", "self", "labelled" and "identity".
        translation: F and the discriminators, or None for a recipe without translation.
        self_training: The settings of the "self" term, or None.
        augmentation: For the "direct" term, in which B segments source slices, half of them translated first.
        averaging: The decay of a moving average of B's weights, which is then the model. With 0, B itself is.
    """

    def __init__(
        self,
        B: RNet,
        segmentation_loss: nn.Module,
        weights: Mapping[str, float],
        translation: Translation | None = None,
        self_training: SelfTraining | None = None,
        augmentation: Augmentation | None = None,
        averaging: float = 0.0,
    ) -> None:
        super().__init__()
        self.B = B
        self.loss = segmentation_loss
        self.weights = weights
        self.translation = translation
        self.self_training = self_training
        self.augmentation = augmentation
        self.averaged = copy.deepcopy(B).requires_grad_(False) if averaging else None
        self._average = ExponentialAverage(self.averaged, B, averaging) if self.averaged else None
        self.F = translation.F if translation else None
        self.discriminators = nn.ModuleList([translation.D_X, translation.D_Y] if translation else [])

    @property
    def model(self) -> RNet:
        """The network that segments the target contrast."""
        return self.averaged or self.B

    def generator_pass(
        self,
        x: Tensor,
        M_x: Tensor,
        y: Tensor,
        progress: float = 1.0,
        step: float = math.inf,
        M_y: Tensor | None = None,
        labelled: tuple[Tensor, Tensor] | None = None,
    ) -> GeneratorPass:
        """Run F and B on a `Batch`, and work out their loss terms. In evaluation mode the averaged B stands in for B.

        `progress` and `step` say how far the run is, which decides whether self-training has begun.
        """
        B = self.B if self.training else self.model
        translation = self.translation
        batch = Batch(x, M_x, y, M_y, labelled)
        # B takes all its inputs as one batch, so that its normalisation statistics are those of everything it sees.
        if translation is None:
            lessons = self._make_lessons(batch, progress, step)
            images = [lesson.images for lesson in lessons]
            all_logits = B(torch.cat(images))
            return GeneratorPass(self._lesson_losses(lessons, all_logits.split([len(part) for part in images])))

        x = x[: translation.batch]
        M_x = M_x[: translation.batch]
        y = y[: translation.batch]
        F_x, M_f = translation.F.dual(x)
        lessons = self._make_lessons(batch, progress, step)
        others = [y, *(lesson.images for lesson in lessons)]
        if translation.separate_statistics:
            with _keep_statistics(B):
                B_F_x, M_b = B.dual(F_x)
            B_y, all_logits = B.dual(torch.cat(others), len(y))
            _, *logits = all_logits.split([len(part) for part in others])
        else:
            translated, all_logits = B.dual(torch.cat([F_x, *others]), len(F_x) + len(y))
            M_b, _, *logits = all_logits.split([len(part) for part in (F_x, *others)])
            B_F_x, B_y = translated.split([len(F_x), len(y)])
        terms = self._lesson_losses(lessons, logits)
        if step < translation.identity_steps:
            terms["identity"] = l1_loss(F_x, x) + l1_loss(B_y, y)
        terms["seg"] = self.loss(M_f, M_x) + self.loss(M_b, M_x)  # (8)
        terms["cycle"] = l1_loss(B_F_x, x) + l1_loss(translation.F.dual(B_y)[0], y)  # (2)
        D_Y_F_x = translation.D_Y(F_x)
        D_X_B_y = translation.D_X(B_y)
        terms["gan"] = translation.gan_loss.generator(D_Y_F_x) + translation.gan_loss.generator(D_X_B_y)  # (3), (4)
        return GeneratorPass(terms, F_x, B_y, D_Y_F_x, D_X_B_y)

    def generator_loss(self, result: GeneratorPass) -> Tensor:
        """Return equation 9, which F and B minimise (equation 6)."""
        return torch.stack([self.weights[name] * term for name, term in result.terms.items()]).sum()

    def discriminator_loss(self, x: Tensor, y: Tensor, result: GeneratorPass) -> Tensor | None:
        """Return what D_X and D_Y minimise, to maximise equations 3 and 4. Only they may follow its gradient."""
        translation = self.translation
        if translation is None or result.D_Y_F_x is None or result.D_X_B_y is None:
            return None
        judge = translation.gan_loss.discriminator
        forward = judge(translation.D_Y(y[: translation.batch]), result.D_Y_F_x)  # (3)
        backward = judge(translation.D_X(x[: translation.batch]), result.D_X_B_y)  # (4)
        return forward + backward

    def update_average(self, step: int) -> None:
        """Let the averaged networks follow those that learned at `step`."""
        if self._average:
            self._average.update(step)

    def _make_lessons(self, batch: Batch, progress: float, step: float) -> list[Lesson]:
        """Return what B segments for the three terms that the paper does not have."""
        x, M_x, y, M_y, labelled = batch
        self_training = self.self_training
        lessons = []
        if self.weights["direct"]:
            lessons.append(Lesson("direct", *self._make_direct_batch(x, M_x)))
        if self_training and progress >= self_training.start and step >= self_training.least_steps:
            lessons.append(Lesson("self", *self._make_self_training_batch(self_training, y, M_y)))
        if labelled:
            augmentation = self_training.augmentation if self_training else None
            lessons.append(Lesson("labelled", *_augment(augmentation, *labelled)))
        return lessons

    def _lesson_losses(self, lessons: Sequence[Lesson], logits: Sequence[Tensor]) -> dict[str, Tensor]:
        return {lesson.term: self.loss(found, lesson.masks) for lesson, found in zip(lessons, logits, strict=True)}

    @torch.no_grad()
    def _make_direct_batch(self, x: Tensor, M_x: Tensor) -> tuple[Tensor, Tensor]:
        """Translate half of the slices, and augment all. The other half ties B to true anatomy, whatever F does."""
        half = len(x) // 2
        if self.F and half:
            x = torch.cat([x[:-half], self.F.dual(x[-half:])[0]])
        return _augment(self.augmentation, x, M_x)

    @torch.no_grad()
    def _make_self_training_batch(self, settings: SelfTraining, y: Tensor, M_y: Tensor | None) -> tuple[Tensor, Tensor]:
        y = y[: settings.batch]
        masks = one_hot(self.model.eval()(y)) if M_y is None else M_y[: settings.batch]
        if not self.averaged:
            self.B.train(self.training)
        return _augment(settings.augmentation, y, masks)


@contextmanager
def _keep_statistics(network: nn.Module) -> Iterator[None]:
    """Within this context, batches do not move the running statistics of `network`."""
    momenta = {layer: layer.momentum for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)}
    for layer in momenta:
        layer.momentum = 0.0
    try:
        yield
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum


@torch.no_grad()
def _augment(augmentation: Augmentation | None, images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    batch = {"image": images, "label": masks}
    if callable(augmentation):  # not by truth value: taking the length of a Compose reseeds it
        batch = augmentation(batch)
    return batch["image"], batch["label"]
