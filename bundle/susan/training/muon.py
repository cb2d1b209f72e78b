"""An optimiser that gets further in a step than Adam does, for runs that are short of steps."""

from collections.abc import Iterable

import torch
from torch import Tensor

# Five rounds of this odd polynomial take every singular value from about 0.002 upward to near 1 (Jordan et al., 2024).
POLYNOMIAL = (3.4445, -4.775, 2.0315)
ROUNDS = 5
ADAM_RMS = 0.2  # updates are scaled to the typical size of Adam's, so that the same rates suit both
MOMENTUM = 0.9
SQUARES_DECAY = 0.99


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for convolution kernels, which torch's own Muon refuses, and Adam for the rest.

    Args:
        params: The weights to move.
        lr: The learning rate, on the scale of Adam's.
        weight_decay: The decoupled decay of the kernels.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Move every weight that has a gradient."""
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                mean = state.setdefault("mean", torch.zeros_like(weight))
                mean.lerp_(weight.grad, 1 - MOMENTUM)
                if weight.ndim > 1:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    update = orthogonalise(weight.grad.lerp(mean, MOMENTUM).flatten(1)).view(weight.shape)
                else:
                    squares = state.setdefault("squares", weight.grad.square())
                    squares.lerp_(weight.grad.square(), 1 - SQUARES_DECAY)
                    update = mean / (squares.sqrt() + 1e-8)
                weight.sub_(update, alpha=group["lr"])


def orthogonalise(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values made about equal, at the size of an update of Adam's."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T.contiguous()
    x = matrix / (matrix.norm() + 1e-12)
    first, third, fifth = POLYNOMIAL
    # The rounds act on the small square matrix, and only their product on the wide one.
    gram = x @ x.T
    product = torch.eye(len(x), device=x.device)
    for _ in range(ROUNDS):
        factor = torch.addmm(gram, gram, gram, beta=third, alpha=fifth)
        factor.diagonal().add_(first)
        gram = factor @ gram @ factor
        product = factor @ product
    return product @ x * (ADAM_RMS * matrix.shape[1] ** 0.5)
