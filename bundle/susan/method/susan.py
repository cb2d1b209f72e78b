"""SUSAN (Liu, Magn Reson Med 2019; 81: 3330) in the paper's symbols, with three further terms.

x is a batch of source slices with masks M_x, and y a batch of target slices. F maps x to the target contrast and
segments it; B maps y to the source contrast and segments it (equations 7, 10 and 11).
"""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from susan.networks.rnet import RNet
from susan.training.averaging import Follower
from susan.training.losses import LeastSquaresGanLoss, LogGanLoss, one_hot

Augmentation = Callable[[dict[str, Tensor]], dict[str, Tensor]]


class Batch(NamedTuple):
    x: Tensor
    M_x: Tensor
    y: Tensor
    M_y: Tensor | None = None  # pseudo-labels; without them, self-training makes its own
    labelled: tuple[Tensor, Tensor] | None = None  # target slices with their true masks


@dataclass(eq=False)
class Translation:
    """The half of the method that a recipe without translation leaves out. `batch` slices of each side go through."""

    F: RNet
    D_X: nn.Module
    D_Y: nn.Module
    gan_loss: LogGanLoss | LeastSquaresGanLoss
    batch: int


@dataclass(eq=False)
class SelfTraining:
    """B learns the averaged B's masks of `batch` target slices, seen augmented.

    It begins at `start` of the schedule and not before `least_steps`: the masks of a young B would lock its errors in.
    """

    start: float
    least_steps: int
    batch: int
    augmentation: Augmentation


@dataclass
class Pass:
    """The loss terms of one batch, its translations, and what the discriminators make of those."""

    terms: dict[str, Tensor] = field(default_factory=dict)
    F_x: Tensor | None = None
    B_y: Tensor | None = None
    D_Y_F_x: Tensor | None = None
    D_X_B_y: Tensor | None = None


class Susan(nn.Module):
    """All networks of a run, and their losses.

    Args:
        weights: Of the terms "cycle", "gan" and "seg" (equation 9), "direct", "self" and "labelled".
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
        self._follower = Follower(self.averaged, B, averaging) if self.averaged else None
        self.F = translation.F if translation else None
        self.discriminators = nn.ModuleList([translation.D_X, translation.D_Y] if translation else [])

    @property
    def model(self) -> RNet:
        """What segments the target contrast."""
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
    ) -> Pass:
        """In evaluation mode the averaged B stands in for B."""
        B = self.B if self.training else self.model
        result = Pass()
        inputs: dict[str, Tensor] = {}
        masks: dict[str, Tensor] = {}
        if t := self.translation:
            x_t = x[: t.batch]
            y_t = y[: t.batch]
            masks["seg"] = M_x[: t.batch]
            result.F_x, M_f = t.F.dual(x_t)
            inputs |= {"seg": result.F_x, "y": y_t}
        if self.weights["direct"]:
            inputs["direct"], masks["direct"] = self._direct_batch(x, M_x)
        if (s := self.self_training) and progress >= s.start and step >= s.least_steps:
            inputs["self"], masks["self"] = self._self_training_batch(s, y, M_y)
        if labelled:
            inputs["labelled"], masks["labelled"] = _augmented(s.augmentation if s else None, *labelled)

        # One batch, so that B's normalisation statistics are those of everything that it sees.
        together = torch.cat(list(inputs.values()))
        sizes = [len(part) for part in inputs.values()]
        translated, logits = B.dual(together, sum(sizes[:2])) if t else (together, B(together))
        M_b = dict(zip(inputs, logits.split(sizes), strict=True))
        result.terms = {name: self.loss(M_b[name], mask) for name, mask in masks.items()}
        if t:
            B_F_x, result.B_y = translated.split(sizes[:2])
            result.terms["seg"] = self.loss(M_f, masks["seg"]) + result.terms["seg"]  # (8)
            result.terms["cycle"] = l1_loss(B_F_x, x_t) + l1_loss(t.F.dual(result.B_y)[0], y_t)  # (2)
            result.D_Y_F_x, result.D_X_B_y = judged = t.D_Y(result.F_x), t.D_X(result.B_y)
            result.terms["gan"] = t.gan_loss.generator(judged[0]) + t.gan_loss.generator(judged[1])  # (3), (4)
        return result

    def generator_loss(self, result: Pass) -> Tensor:
        """Equation 9, which F and B minimise (equation 6)."""
        return torch.stack([self.weights[name] * term for name, term in result.terms.items()]).sum()

    def discriminator_loss(self, x: Tensor, y: Tensor, result: Pass) -> Tensor | None:
        """What D_X and D_Y minimise, to maximise equations 3 and 4. Only they may follow its gradient."""
        if not (t := self.translation) or result.D_Y_F_x is None or result.D_X_B_y is None:
            return None
        judge = t.gan_loss.discriminator
        forward = judge(t.D_Y(y[: t.batch]), result.D_Y_F_x)  # (3)
        backward = judge(t.D_X(x[: t.batch]), result.D_X_B_y)  # (4)
        return forward + backward

    def update_average(self, step: int) -> None:
        if self._follower:
            self._follower.follow(step)

    @torch.no_grad()
    def _direct_batch(self, x: Tensor, M_x: Tensor) -> tuple[Tensor, Tensor]:
        """The untranslated half ties B to true anatomy, whatever F does."""
        if self.F and (half := len(x) // 2):
            x = torch.cat([x[:-half], self.F.dual(x[-half:])[0]])
        return _augmented(self.augmentation, x, M_x)

    @torch.no_grad()
    def _self_training_batch(self, settings: SelfTraining, y: Tensor, M_y: Tensor | None) -> tuple[Tensor, Tensor]:
        y = y[: settings.batch]
        masks = one_hot(self.model.eval()(y)) if M_y is None else M_y[: settings.batch]
        if not self.averaged:
            self.B.train(self.training)
        return _augmented(settings.augmentation, y, masks)


@torch.no_grad()
def _augmented(augmentation: Augmentation | None, images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    batch = {"image": images, "label": masks}
    if callable(augmentation):  # not by truth value: taking the length of a Compose reseeds it
        batch = augmentation(batch)
    return batch["image"], batch["label"]
