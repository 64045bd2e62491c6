"""The convolutional encoder and decoder of Gen-RKM (Pandey, Schreurs & Suykens 2020)."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rkm.utils.errors import RKMError
from rkm.utils.precision import while_learning

# The number of features and the activations' first slope are the paper's.
N_FEATURES = 228
PRELU_SLOPE = 0.2
# For images up to each side. The first two are the paper's, and each doubling adds a layer.
CHANNELS_BY_SIDE = {
    32: (32, 64),
    64: (20, 40, 80),
    128: (16, 32, 64, 80),
    256: (16, 32, 48, 64, 80),
}
MAX_SIDE = max(CHANNELS_BY_SIDE)


@dataclass(frozen=True)
class Architecture:
    """The sizes of a model's images, layers, features and latent space.

    `channels` has an entry for each 4×4 convolution, which halves the image. It is empty if the
    user brings the networks.
    """

    height: int
    width: int
    colours: int
    channels: tuple[int, ...]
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
        """Return (channels, height, width) after `depth` convolutions."""
        return (self.colours, *self.channels)[depth], self.height >> depth, self.width >> depth


def default_channels(height: int, width: int) -> tuple[int, ...]:
    """Return the layers for images of this size, as many as their shorter edge allows."""
    side = min(side for side in CHANNELS_BY_SIDE if side >= max(height, width))
    return CHANNELS_BY_SIDE[side][: _most_layers(height, width)]


def _most_layers(height: int, width: int) -> int:
    return min(height, width).bit_length() - 1


class Encoder(nn.Sequential):
    """The map φ from images to features. It trains in the preferred precision."""

    def forward(self, batch: Tensor) -> Tensor:
        halvings = sum(isinstance(layer, nn.Conv2d) for layer in self)
        with while_learning(self, batch.device, narrowest=batch.shape[-1] >> halvings):
            return super().forward(batch).to(batch.dtype)


class Decoder(nn.Sequential):
    """The map ψ from features to images. It trains in the preferred precision."""

    def forward(self, features: Tensor, weight: Tensor | None = None) -> Tensor:
        """Return the images. If `weight` is given, it replaces that of the first layer."""
        first, *others, last = self
        unflatten = others[0]
        assert isinstance(first, nn.Linear)
        assert isinstance(unflatten, _Unflatten)
        weight = first.weight if weight is None else weight
        _, width, _ = unflatten.shape
        with while_learning(self, features.device, narrowest=width):
            maps = functional.linear(features, weight, first.bias)
            for layer in others:
                maps = layer(maps)
        # The sigmoid runs in full precision: near white, bfloat16 is as coarse as the pixels.
        return last(maps.to(features.dtype))

    def within_subspace(self, coordinates: Tensor, axes: Tensor, origin: Tensor | None) -> Tensor:
        """Return the images of the features `origin + coordinates @ axes.T`.

        With few axes, it is quicker to take those through the first layer than all the features.
        """
        rows, count = coordinates.shape
        width = len(axes)
        saves_half_the_work = count * (width + rows) <= rows * width / 2
        if not saves_half_the_work:
            features = coordinates @ axes.T
            return self(features if origin is None else features + origin)
        if origin is not None:
            axes = torch.cat([axes, origin[:, None]], 1)
            coordinates = functional.pad(coordinates, (0, 1), value=1)
        first = self[0]
        assert isinstance(first, nn.Linear)
        return self(coordinates, _narrow_product(first.weight, axes))


def build_encoder(architecture: Architecture) -> Encoder:
    layers: list[nn.Module] = []
    for depth, outputs in enumerate(architecture.channels):
        inputs = architecture.map_shape(depth)[0]
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), PReLU(init=PRELU_SLOPE)]
    size = math.prod(architecture.map_shape(len(architecture.channels)))
    return Encoder(*layers, _Flatten(), nn.Linear(size, architecture.n_features))


def build_decoder(
    architecture: Architecture, mean_pixel: float, bias_spread: float = 0.0
) -> Decoder:
    """Return the encoder's mirror image, which starts out drawing the grey level `mean_pixel`.

    `bias_spread`, unless it is 0, is the standard deviation of the first layer's biases. With
    torch's tiny ones, all that layer's units bend at the middle of the latent space. The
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
    """Flattens in channels-last order, which needs no copy."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


class _Unflatten(nn.Module):
    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.shape = (height, width, channels)

    def forward(self, rows: Tensor) -> Tensor:
        return rows.unflatten(1, self.shape).permute(0, 3, 1, 2)


def _narrow_product(tall: Tensor, narrow: Tensor) -> Tensor:
    """Return `tall @ narrow`. On a CPU, a 1×1 convolution can do so in a third of the time."""
    if not tall.is_cpu:
        return tall @ narrow
    pixels = tall[None, :, None].permute(0, 3, 1, 2)
    return functional.conv2d(pixels, narrow.T.contiguous()[:, :, None, None])[0, :, :, 0].T


class PReLU(nn.PReLU):
    """A PReLU with one slope, and a quicker gradient.

    On a CPU, torch's own gradient is not vectorised, and takes an eighth of a training step.
    """

    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cpu and torch.is_grad_enabled():
            return _LeakyReLU.apply(maps, self.weight)
        return super().forward(maps)


class _LeakyReLU(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, slope: Tensor) -> Tensor:
        context.save_for_backward(maps, slope)
        return functional.leaky_relu(maps, slope.item())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        maps, slope = context.saved_tensors
        of_maps = torch.ops.aten.leaky_relu_backward(gradients[0], maps, slope.item(), False)
        of_slope = maps.clamp(max=0).mul_(gradients[0]).sum()
        return of_maps, of_slope.to(slope.dtype)[None]
