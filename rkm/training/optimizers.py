"""The optimizers of a network: torch's Adam, and Muon for the U-Nets' convolutions."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from rkm.io.checkpoint import Tensors
from rkm.training.trainable import Trainable

# The momentum and the Newton–Schulz iteration are those of Muon's authors.
MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
# Muon's step is this many times its `lr`, since it is the length of a whole matrix's change.
# So one rate serves both optimizers.
MUON_RATE_FACTOR = 10


class Muon(Optimizer):
    """Nesterov momentum, with each matrix's update orthogonalised (Jordan et al. 2024).

    A convolution's weight counts as a matrix with a row for each entry of its first axis.

    torch's own class takes no convolutions. Both it and timm's iterate in bfloat16, which makes
    them seven times slower than this one on a CPU that has to emulate that type.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float = 0) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["momentum"] = torch.zeros_like(matrix)
                state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM)
                lookahead = matrix.grad.lerp(state["momentum"], MOMENTUM)
                update = orthogonalised(lookahead.flatten(1)).view(matrix.shape)
                rate = MUON_RATE_FACTOR * group["lr"]
                matrix.mul_(1 - rate * group["weight_decay"]).sub_(update, alpha=rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return roughly U Vᵀ for a wide matrix U S Vᵀ, by Newton–Schulz iteration.

    Each step multiplies the matrix by a polynomial of its Gram matrix. Those factors are small and
    square, so they are multiplied first, and the wide matrix only once.
    """
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T

    def factor_of(gram: Tensor) -> Tensor:
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal().add_(linear)
        return factor

    product = factor = factor_of(gram)
    for _ in range(NEWTON_SCHULZ_STEPS - 1):
        gram = factor @ gram @ factor
        factor = factor_of(gram)
        product = factor @ product
    return product @ matrix


def optimizers_for(model: Trainable, lr: float) -> list[Optimizer]:
    """Return Adam, followed by Muon if the model names any matrices for it."""
    matrices = model.matrices()
    for_muon = set(matrices)
    for_adam = [p for p in model.parameters() if p.requires_grad and p not in for_muon]
    adam = Adam(for_adam, lr, fused=model.device.type in ("cpu", "cuda"))
    return [adam, Muon(matrices, lr, model.weight_decay)] if matrices else [adam]


def state_groups(optimizers: Sequence[Optimizer]) -> dict[str, Tensors]:
    """Return the optimizers' state as groups for `checkpoint.write`, one for each parameter."""
    groups = {}
    for optimizer, names in zip(optimizers, _group_names(optimizers), strict=True):
        for index, state in optimizer.state_dict()["state"].items():
            groups[names[index]] = state
    return groups


def load_state_groups(optimizers: Sequence[Optimizer], groups: dict[str, Tensors]) -> None:
    """Give new optimizers the state that `state_groups` returned."""
    for optimizer, names in zip(optimizers, _group_names(optimizers), strict=True):
        parameters = optimizer.param_groups[0]["params"]
        state = {
            index: _laid_out_like(parameters[index], groups[name])
            for index, name in enumerate(names)
            if name in groups  # A parameter that has had no gradient has no state.
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _group_names(optimizers: Sequence[Optimizer]) -> list[list[str]]:
    """Return each optimizer's names for its parameters, which are numbered through all of them."""
    names, start = [], 0
    for optimizer in optimizers:
        stop = start + len(optimizer.param_groups[0]["params"])
        names.append([f"adam{number}" for number in range(start, stop)])
        start = stop
    return names


def _laid_out_like(parameter: Tensor, state: Tensors) -> Tensors:
    """Copy the moments into the parameter's memory layout, which a file does not keep.

    Fused Adam pairs a moment with its channels-last parameter by position in memory.
    """
    return {
        name: value if name == "step" else torch.empty_like(parameter).copy_(value)
        for name, value in state.items()
    }
