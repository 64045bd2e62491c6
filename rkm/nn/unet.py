"""A U-Net that is small enough to train on a CPU. Its first level has half the image's side.

It has no normalisation, so a pixel's result depends on its surroundings alone, and an image can be
processed in tiles that join without seams.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rkm.utils.precision import while_learning

WIDTHS = (32, 48, 64)  # channels at a half, a quarter and an eighth of the side
FREQUENCIES = 8  # More resolve the time more finely, with more to learn.
TIME_WIDTH = 64  # the number of features of the time


class UNet(nn.Module):
    """Maps (N, inputs, H, W) of any size to (N, outputs, H, W). It starts out giving zeros.

    Parameters
    ----------
    inputs, outputs
        The numbers of channels.
    widths
        The channels at each level. A level has half the side of the one before.
    timed
        Whether `forward` also takes a time from 0 to 1 for each image, as a flow needs.
    """

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int] = WIDTHS, timed: bool = False
    ) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.clock = _TimeEmbedding() if timed else None
        self.first = nn.Conv2d(inputs, widths[0], 4, 2, 1)
        self.descent = nn.ModuleList(_ResidualBlock(width, timed) for width in widths)
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.ascent = nn.ModuleList(_ResidualBlock(width, timed) for width in widths[:-1])
        self.last = _zero_convolution(widths[0], 4 * outputs)
        self.to(memory_format=torch.channels_last)

    @property
    def grid(self) -> int:
        """A shift of the input by a multiple of this shifts the output alike."""
        return 2 ** len(self.widths)

    @property
    def reach(self) -> int:
        """No pixel further than this from a cell of the grid affects that cell."""
        return 6 * self.grid

    def matrices(self) -> list[Tensor]:
        """Return the weights of the convolutions between hidden layers."""
        inner = self.descent, self.shrink, self.enlarge, self.ascent
        return [p for part in inner for p in part.parameters() if p.ndim == 4]

    def forward(self, batch: Tensor, times: Tensor | None = None) -> Tensor:
        time_features = self.clock(times) if self.clock else None
        with while_learning(self, batch.device, narrowest=math.ceil(batch.shape[-1] / self.grid)):
            return self._run_levels(batch, time_features).to(batch.dtype)

    def _run_levels(self, batch: Tensor, time_features: Tensor | None) -> Tensor:
        maps = self.first(_pad_to_even(batch).contiguous(memory_format=torch.channels_last))
        maps = self.descent[0](maps, time_features)
        skips = []
        for level, shrink in enumerate(self.shrink):
            skips.append(maps)
            maps = self.descent[level + 1](shrink(_pad_to_even(maps)), time_features)
        for level, skip in reversed(list(enumerate(skips))):
            enlarged = _crop_like(self.enlarge[level](maps), skip)
            maps = self.ascent[level](skip + enlarged, time_features)
        return _crop_like(functional.pixel_shuffle(self.last(maps), 2), batch)


class _TimeEmbedding(nn.Sequential):
    """Learnt features of a time from 0 to 1, on top of its sines and cosines."""

    def __init__(self) -> None:
        super().__init__(
            nn.Linear(2 * FREQUENCIES, TIME_WIDTH),
            nn.SiLU(),
            nn.Linear(TIME_WIDTH, TIME_WIDTH),
            nn.SiLU(),
        )

    def forward(self, times: Tensor) -> Tensor:
        rates = torch.arange(1, FREQUENCIES + 1, device=times.device) * (0.75 * math.pi)
        angles = times[:, None] * rates
        return super().forward(torch.cat([angles.sin(), angles.cos()], 1))


class _ResidualBlock(nn.Module):
    def __init__(self, width: int, timed: bool) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = _zero_convolution(width, width)
        self.timing = nn.Linear(TIME_WIDTH, 2 * width) if timed else None

    def forward(self, maps: Tensor, time_features: Tensor | None) -> Tensor:
        hidden = self.first(maps)
        if self.timing is None:
            return maps + self.second(hidden.relu_())
        gain, offset = self.timing(time_features)[:, :, None, None].chunk(2, 1)
        return maps + self.second(functional.silu(hidden * (1 + gain) + offset))


def _zero_convolution(inputs: int, outputs: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _pad_to_even(maps: Tensor) -> Tensor:
    below, beside = maps.shape[2] % 2, maps.shape[3] % 2
    return functional.pad(maps, (0, beside, 0, below)) if below or beside else maps


def _crop_like(maps: Tensor, like: Tensor) -> Tensor:
    height, width = like.shape[2:]
    return maps if maps.shape[2:] == (height, width) else maps[:, :, :height, :width]
