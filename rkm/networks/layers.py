"""torch's layers, where we have a quicker way to the same result."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def narrow_product(tall: Tensor, narrow: Tensor) -> Tensor:
    """`tall @ narrow`. With few columns, a CPU's 1×1 convolution can take a third of the time."""
    if not tall.is_cpu:
        return tall @ narrow
    pixels = tall[None, :, None].permute(0, 3, 1, 2)
    return functional.conv2d(pixels, narrow.T.contiguous()[:, :, None, None])[0, :, :, 0].T


class PReLU(nn.PReLU):
    """With one slope. On a CPU, torch's own gradient is not vectorised: an eighth of a step."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cpu and torch.is_grad_enabled():
            return _Leaky.apply(maps, self.weight)
        return super().forward(maps)


class _Leaky(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, slope: Tensor) -> Tensor:
        context.save_for_backward(maps, slope)
        return functional.leaky_relu(maps, slope.item())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (maps, slope), (gradient,) = context.saved_tensors, gradients
        inner = torch.ops.aten.leaky_relu_backward(gradient, maps, slope.item(), False)
        return inner, maps.clamp(max=0).mul_(gradient).sum().to(slope.dtype)[None]
