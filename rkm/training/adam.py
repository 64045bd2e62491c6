"""torch's Adam through its functional form: the class imports torch's compiler, for seconds."""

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
