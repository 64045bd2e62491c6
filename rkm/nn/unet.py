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


class UNet(nn.Module):
    """Maps (N, inputs, H, W) of any size to (N, outputs, H, W). It starts out giving zeros.

    Parameters
    ----------
    inputs, outputs
        The numbers of channels.
    widths
        The channels at each level. A level has half the side of the one before.
    conditions
        How many features of each image `forward` also takes, such as those of a flow's time. They
        scale and shift the channels of every block (Perez et al. 2018).
    depth
        The blocks at each level, on the way down and again on the way up.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int] = WIDTHS,
        conditions: int = 0,
        depth: int = 1,
    ) -> None:
        super().__init__()
        self.widths, self.depth = tuple(widths), depth

        def blocks(levels: Sequence[int]) -> nn.ModuleList:
            each = (width for width in levels for _ in range(depth))
            return nn.ModuleList(_ResidualBlock(width, conditions) for width in each)

        self.first = nn.Conv2d(inputs, widths[0], 4, 2, 1)
        self.descent = blocks(widths)
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.ascent = blocks(widths[:-1])
        self.last = _zero_convolution(widths[0], 4 * outputs)
        self.to(memory_format=torch.channels_last)

    @property
    def grid(self) -> int:
        """A shift of the input by a multiple of this shifts the output alike."""
        return 2 ** len(self.widths)

    @property
    def reach(self) -> int:
        """No pixel further than this from a cell of the grid affects that cell."""
        return 6 * self.depth * self.grid

    def matrices(self) -> list[Tensor]:
        """Return the weights of the convolutions between hidden layers."""
        inner = self.descent, self.shrink, self.enlarge, self.ascent
        return [p for part in inner for p in part.parameters() if p.ndim == 4]

    def forward(self, batch: Tensor, conditions: Tensor | None = None) -> Tensor:
        with while_learning(self, batch.device, narrowest=math.ceil(batch.shape[-1] / self.grid)):
            return self._run_levels(batch, conditions).to(batch.dtype)

    def _run_levels(self, batch: Tensor, conditions: Tensor | None) -> Tensor:
        def through(blocks: nn.ModuleList, level: int, maps: Tensor) -> Tensor:
            for index in range(level * self.depth, (level + 1) * self.depth):
                maps = blocks[index](maps, conditions)
            return maps

        maps = self.first(_pad_to_even(batch).contiguous(memory_format=torch.channels_last))
        maps = through(self.descent, 0, maps)
        skips = []
        for level, shrink in enumerate(self.shrink):
            skips.append(maps)
            maps = through(self.descent, level + 1, shrink(_pad_to_even(maps)))
        for level, skip in reversed(list(enumerate(skips))):
            enlarged = _crop_like(self.enlarge[level](maps), skip)
            maps = through(self.ascent, level, skip + enlarged)
        return _crop_like(functional.pixel_shuffle(self.last(maps), 2), batch)


class _ResidualBlock(nn.Module):
    def __init__(self, width: int, conditions: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = _zero_convolution(width, width)
        self.modulation = nn.Linear(conditions, 2 * width) if conditions else None

    def forward(self, maps: Tensor, conditions: Tensor | None) -> Tensor:
        hidden = self.first(maps)
        if self.modulation is None:
            return maps + self.second(hidden.relu_())
        gain, offset = self.modulation(conditions)[:, :, None, None].chunk(2, 1)
        return maps + self.second(functional.silu(torch.addcmul(offset, hidden, 1 + gain)))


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
