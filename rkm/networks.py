"""The paper's convolutional encoder and its mirror image."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rkm.errors import RKMError

N_FEATURES = 228
PRELU_SLOPE = 0.2


@dataclass(frozen=True)
class Architecture:
    height: int
    width: int
    colours: int
    channels: tuple[int, ...]  # one 4×4 convolution each, which halves the image
    n_components: int

    def __post_init__(self) -> None:
        most = min(self.height, self.width).bit_length() - 1
        if len(self.channels) > most:
            raise RKMError(
                f"channels={list(self.channels)} halves the image {len(self.channels)} times, "
                f"too often for {self.height}×{self.width} pixels. List at most {most} layers."
            )

    def map_shape(self, depth: int) -> tuple[int, int, int]:
        """(channels, height, width) after `depth` convolutions."""
        return (self.colours, *self.channels)[depth], self.height >> depth, self.width >> depth


def build_encoder(architecture: Architecture) -> nn.Sequential:
    """φ: images to N_FEATURES features."""
    layers: list[nn.Module] = []
    for depth, outputs in enumerate(architecture.channels):
        inputs = architecture.map_shape(depth)[0]
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.PReLU(init=PRELU_SLOPE)]
    size = math.prod(architecture.map_shape(len(architecture.channels)))
    return nn.Sequential(*layers, _Flatten(), nn.Linear(size, N_FEATURES))


def build_decoder(architecture: Architecture, mean_pixel: float) -> nn.Sequential:
    """ψ up to its final sigmoid, which the models apply: features to pixel logits."""
    deepest = architecture.map_shape(len(architecture.channels))
    layers: list[nn.Module] = [nn.Linear(N_FEATURES, math.prod(deepest)), _Unflatten(*deepest)]
    for depth in reversed(range(len(architecture.channels))):
        outputs, height, width = architecture.map_shape(depth)
        odd = (height % 2, width % 2)
        convolution = nn.ConvTranspose2d(architecture.channels[depth], outputs, 4, 2, 1, odd)
        layers += [nn.PReLU(init=PRELU_SLOPE), convolution]
    # Started at mid-grey, a decoder of sparse images overshoots to all black and stays there.
    assert convolution.bias is not None
    nn.init.constant_(convolution.bias, torch.tensor(mean_pixel).logit(1e-3).item())
    return nn.Sequential(*layers)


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
