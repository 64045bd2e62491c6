"""The optimisers: Adam, and Muon (Jordan et al. 2024) for the U-Net's matrices.

torch's own class is too recent for us, takes no convolutions, and works in bfloat16, which many
CPUs only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, parameters: Iterable[Tensor], lr: float, fused: bool = False) -> None:
        self.parameters, self.lr, self.fused = list(parameters), lr, fused
        # Each moment has its parameter's layout: the fused kernel pairs them by position in memory.
        self.state = [
            {
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
                "step": torch.zeros((), device=parameter.device if fused else "cpu"),
            }
            for parameter in self.parameters
        ]

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        pairs = zip(self.parameters, self.state, strict=True)
        rows = [(p, p.grad, *state.values()) for p, state in pairs if p.grad is not None]
        parameters, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        adam(
            *(parameters, gradients, means, squares, [], steps),
            fused=self.fused,
            capturable=self.fused and parameters[0].is_cuda,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.lr,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )


MOMENTUM = 0.95  # the authors'
RATE = 10  # times Adam's, since a step's length here is that of a whole matrix
QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5  # the authors': rough, and quick


class Muon:
    """For `matrices`, with `rest` for the other parameters. `lr` is that of `rest`."""

    def __init__(self, matrices: list[Tensor], rest: Adam) -> None:
        self.matrices, self.rest, self.lr = matrices, rest, rest.lr
        self.momenta = [torch.zeros_like(matrix) for matrix in matrices]
        self.state = [*rest.state, *({"momentum": momentum} for momentum in self.momenta)]

    def zero_grad(self) -> None:
        self.rest.zero_grad()
        for matrix in self.matrices:
            matrix.grad = None

    @torch.no_grad()
    def step(self) -> None:
        self.rest.lr = self.lr
        self.rest.step()
        for matrix, momentum in zip(self.matrices, self.momenta, strict=True):
            assert matrix.grad is not None
            ahead = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            matrix.sub_(orthogonalised(ahead.flatten(1)).view(matrix.shape), alpha=RATE * self.lr)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Roughly U Vᵀ, for a wide matrix U S Vᵀ, by Newton–Schulz iteration."""
    linear, cubic, quintic = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        higher = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, higher, matrix, beta=linear)
    return matrix
