"""An optimiser that gets further in a step than Adam does, for runs that are short of steps."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# Five rounds of this odd polynomial take every singular value from about 0.002 upward to near 1 (Jordan et al., 2024).
POLYNOMIAL, ROUNDS = (3.4445, -4.775, 2.0315), 5
ADAM_RMS = 0.2  # updates are scaled to the typical size of Adam's, so that the same rates suit both
MOMENTUM, SQUARES = 0.9, 0.99


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for convolution kernels, which torch's own Muon refuses, and Adam for the rest."""

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                mean = state.setdefault("mean", torch.zeros_like(weight)).lerp_(weight.grad, 1 - MOMENTUM)
                if weight.ndim > 1:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    update = orthogonalised(weight.grad.lerp(mean, MOMENTUM).flatten(1)).view(weight.shape)
                else:
                    squares = state.setdefault("squares", weight.grad.square()).lerp_(weight.grad.square(), 1 - SQUARES)
                    update = mean / (squares.sqrt() + 1e-8)
                weight.sub_(update, alpha=group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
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
