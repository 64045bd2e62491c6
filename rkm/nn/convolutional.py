"""The paper's convolutional encoder and its mirror image."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rkm.utils.errors import RKMError
from rkm.utils.precision import while_learning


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


N_FEATURES = 228  # the paper's
PRELU_SLOPE = 0.2  # at the start; the paper's
MAX_SIDE = 256  # the largest that `default_channels` has layers for


@dataclass(frozen=True)
class Architecture:
    height: int
    width: int
    colours: int
    channels: tuple[int, ...]  # one 4×4 convolution each; none if the user brings the networks
    n_components: int
    n_features: int = N_FEATURES

    def __post_init__(self) -> None:
        most = _most_layers(self.height, self.width)
        if len(self.channels) > most:
            raise RKMError(
                f"channels={list(self.channels)} halves the image {len(self.channels)} times, "
                f"too often for {self.height}×{self.width} pixels. List at most {most} layers."
            )

    def map_shape(self, depth: int) -> tuple[int, int, int]:
        """(channels, height, width) after `depth` convolutions."""
        return (self.colours, *self.channels)[depth], self.height >> depth, self.width >> depth


def default_channels(height: int, width: int) -> tuple[int, ...]:
    """The paper's networks up to 32 and 64 pixels, and one more layer for each doubling."""
    by_side = {32: (32, 64), 64: (20, 40, 80), 128: (16, 32, 64, 80), 256: (16, 32, 48, 64, 80)}
    side = min(side for side in by_side if side >= max(height, width))
    return by_side[side][: _most_layers(height, width)]


def _most_layers(height: int, width: int) -> int:
    return min(height, width).bit_length() - 1


class Encoder(nn.Sequential):
    def forward(self, batch: Tensor) -> Tensor:
        with while_learning(self, batch.device):
            return super().forward(batch).to(batch.dtype)


class Decoder(nn.Sequential):
    def forward(self, features: Tensor, weight: Tensor | None = None) -> Tensor:
        """`weight` stands in for the first layer's."""
        first, *others, last = self
        assert isinstance(first, nn.Linear)
        with while_learning(self, features.device):
            maps = functional.linear(
                features, first.weight if weight is None else weight, first.bias
            )
            for layer in others:
                maps = layer(maps)
        # Near white, bfloat16 has no finer steps than the pixels themselves.
        return last(maps.to(features.dtype))

    def within(self, coordinates: Tensor, axes: Tensor, origin: Tensor | None) -> Tensor:
        """The images of the features `origin + coordinates @ axes.T`.

        With few axes, it is quicker to take those through the first layer than all the features.
        """
        (rows, count), width, first = coordinates.shape, len(axes), self[0]
        if count * (width + rows) > rows * width / 2:
            features = coordinates @ axes.T
            return self(features if origin is None else features + origin)
        if origin is not None:
            axes = torch.cat([axes, origin[:, None]], 1)
            coordinates = functional.pad(coordinates, (0, 1), value=1)
        assert isinstance(first, nn.Linear)
        return self(coordinates, narrow_product(first.weight, axes))


def build_encoder(architecture: Architecture) -> Encoder:
    """φ: images to features."""
    layers: list[nn.Module] = []
    for depth, outputs in enumerate(architecture.channels):
        inputs = architecture.map_shape(depth)[0]
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), PReLU(init=PRELU_SLOPE)]
    size = math.prod(architecture.map_shape(len(architecture.channels)))
    return Encoder(*layers, _Flatten(), nn.Linear(size, architecture.n_features))


def build_decoder(
    architecture: Architecture, mean_pixel: float, bias_spread: float = 0.0
) -> Decoder:
    """ψ: features to images. `bias_spread` is the deviation of the first layer's biases.

    With torch's tiny ones, all that layer's units bend at the middle of the latent space. The
    decoder then tells little but directions apart, and two or three axes are too few for that.
    """
    deepest = architecture.map_shape(len(architecture.channels))
    first = nn.Linear(architecture.n_features, math.prod(deepest))
    layers: list[nn.Module] = [first, _Unflatten(*deepest)]
    for depth in reversed(range(len(architecture.channels))):
        outputs, height, width = architecture.map_shape(depth)
        odd = (height % 2, width % 2)
        convolution = nn.ConvTranspose2d(architecture.channels[depth], outputs, 4, 2, 1, odd)
        layers += [PReLU(init=PRELU_SLOPE), convolution]
    # Started at mid-grey, a decoder of sparse images overshoots to all black and stays there.
    assert convolution.bias is not None
    nn.init.constant_(convolution.bias, torch.tensor(mean_pixel).logit(1e-3).item())
    if bias_spread:
        nn.init.normal_(first.bias, std=bias_spread)
    return Decoder(*layers, nn.Sigmoid())


class _Flatten(nn.Module):
    """Flatten in channels-last order, which needs no copy."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


class _Unflatten(nn.Module):
    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.shape = (height, width, channels)

    def forward(self, rows: Tensor) -> Tensor:
        return rows.unflatten(1, self.shape).permute(0, 3, 1, 2)
