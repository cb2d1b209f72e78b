"""The losses that the method is built from."""

import torch
from torch import nn
from torch.nn import functional


class LogGanLoss:
    """The adversarial loss of equations 3 and 4. A discriminator's logit z stands for D = sigmoid(z).

    Args:
        saturating: Generators lower log(1 - D), as equation 6 is printed, and not -log D. The optimum is the same, but
            log(1 - D) has no gradient left once a discriminator is sure.
    """

    def __init__(self, saturating: bool) -> None:
        self.saturating = saturating

    def generator(self, synthetic: torch.Tensor) -> torch.Tensor:
        """Return a generator's loss, from what a discriminator makes of its images."""
        logits = synthetic.float()
        return (functional.logsigmoid(-logits) if self.saturating else -functional.logsigmoid(logits)).mean()

    def discriminator(self, real: torch.Tensor, synthetic: torch.Tensor) -> torch.Tensor:
        """Return minus the whole of the equation, which a discriminator maximises."""
        return -functional.logsigmoid(real.float()).mean() - functional.logsigmoid(-synthetic.float()).mean()


class LeastSquaresGanLoss:
    """An adversarial loss in which real is 1 and synthetic 0. It keeps its gradient when a discriminator is sure."""

    def generator(self, synthetic: torch.Tensor) -> torch.Tensor:
        """Return a generator's loss, from what a discriminator makes of its images."""
        return (synthetic.float() - 1).square().mean()

    def discriminator(self, real: torch.Tensor, synthetic: torch.Tensor) -> torch.Tensor:
        """Return a discriminator's loss, from what it makes of real and of synthetic images."""
        return ((real.float() - 1).square().mean() + synthetic.float().square().mean()) / 2


class SegmentationLoss(nn.Module):
    """Cross entropy, and optionally one minus the batch's mean soft Dice over the labels.

    Masks are one-hot, though a pixel's 1 may be a weight instead. A pixel with no class is unknown, and costs nothing.

    Args:
        dice: The weight of the Dice term.
    """

    def __init__(self, dice: float = 0.0) -> None:
        super().__init__()
        self.dice = dice

    def forward(self, logits: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        log_probability = logits.float().contiguous().log_softmax(1)
        loss = -(log_probability * mask).sum(1).mean()
        if self.dice:
            probability = log_probability.exp()
            weight = mask.sum(1, keepdim=True)
            pixels = (0, 2, 3)
            dice = (2 * (probability * mask).sum(pixels) + 1) / ((probability * weight + mask).sum(pixels) + 1)
            loss = loss + self.dice * (1 - dice[1:].mean())
        return loss


def one_hot(scores: torch.Tensor) -> torch.Tensor:
    """Return the one-hot mask of the highest class in each pixel of (batch, class, row, column)."""
    return torch.zeros(scores.shape, device=scores.device).scatter_(1, scores.max(1, keepdim=True).indices, 1.0)
