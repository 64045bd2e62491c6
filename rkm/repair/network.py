"""The restoration network, and how it is applied to an image of any size, tile by tile."""

from collections.abc import Sequence
from itertools import product
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rkm.io.checkpoint import Tensors
from rkm.nn.losses import squared_errors
from rkm.nn.unet import WIDTHS, UNet
from rkm.scan.scales import JPEG_GRID
from rkm.training.trainable import Trainable, initialising
from rkm.utils.devices import full_float32
from rkm.utils.memory import Shrinking
from rkm.utils.progress import progress

# A gain counts for little below this squared error. With a lower one, the network is so afraid of
# harming sound crops that it is slow to touch JPEG blocks.
GOOD_ENOUGH = 6e-4
FINE_GAIN = 16  # blocks' edges are a few levels high, and go unnoticed beside the picture itself


class RestorationNetwork(Trainable):
    """It trains on rows of six channels: a spoiled RGB crop, then the same crop as it was."""

    separable = True

    def __init__(self, seed: int = 0, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        with initialising(seed):
            self.network = UNet(6, 3, widths)

    def matrices(self) -> list[Tensor]:
        return self.network.matrices()

    def forward(self, batch: Tensor) -> Tensor:
        # Up to torch 2.11, MPS misreads a slice of a channels-last tensor, such as `loss` passes.
        fine = batch - functional.avg_pool2d(batch.contiguous(), 3, 1, 1, count_include_pad=False)
        return batch + self.network(torch.cat([4 * batch - 2, FINE_GAIN * fine], 1)) / 8

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """In logarithms, so that the ruined crops do not drown the mildly spoiled ones."""
        errors = squared_errors(batch[:, 3:], self(batch[:, :3]))
        return {"loss": (weights * (errors + GOOD_ENOUGH).log()).mean(), "mse": errors.mean()}

    def to_tensors(self) -> Tensors:
        tensors = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        return tensors | {"widths": torch.tensor(self.network.widths)}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        mender = cls(widths=tensors["widths"].tolist())
        mender.load_state_dict({name: t for name, t in tensors.items() if name != "widths"})
        return mender


TILE = 768  # larger ones waste less on their margins, and fall out of a CPU's cache
SMALLEST_TILE = 48  # below it, nearly all the work goes to the margins
PROBES, PROBE = 3, 96  # along each side, by which damage is measured


def restore(mender: RestorationNetwork, colours: np.ndarray, tile: int = TILE) -> np.ndarray:
    """In smaller tiles, if a GPU's memory runs out."""
    steps = Shrinking(tile // mender.network.grid, SMALLEST_TILE // mender.network.grid)
    while True:
        try:
            return _in_tiles(mender, colours, steps.size * mender.network.grid)
        except RuntimeError as error:
            steps.shrink(error, steps.size)


def _in_tiles(mender: RestorationNetwork, colours: np.ndarray, tile: int) -> np.ndarray:
    """Each tile sees all the pixels that can affect it, so the result is that of a single tile.

    The picture and its transpose are averaged. A flip would move the grid of JPEG's blocks.
    """
    reach, result = mender.network.reach, np.empty_like(colours)
    corners = list(product(*(range(0, side, tile) for side in colours.shape[:2])))
    for top, left in progress(
        "tiles", len(corners), "tile", iterable=corners, delay=5, leave=False
    ):
        above, beside = min(reach, top), min(reach, left)
        seen = colours[top - above : top + tile + reach, left - beside : left + tile + reach]
        batch = _unit(seen)[None]
        both = _mended(mender, batch) + _mended(mender, batch.swapaxes(1, 2)).swapaxes(1, 2)
        mended = both[0, above:, beside:][:tile, :tile] / 2
        if colours.dtype.kind == "u":
            mended = np.rint(mended * np.iinfo(colours.dtype).max)
        result[top : top + tile, left : left + tile] = mended
    return result


def change(mender: RestorationNetwork, colours: np.ndarray) -> float:
    """How much the network changes, as a root mean square in levels of 255, from a few places."""

    def starts(side: int) -> set[int]:
        middles = (np.arange(PROBES) + 0.5) * side / PROBES
        firsts = (middles - PROBE / 2).clip(0, max(0, side - PROBE))
        return {int(first) // JPEG_GRID * JPEG_GRID for first in firsts}

    corners = product(*map(starts, colours.shape[:2]))
    probes = _unit(np.stack([colours[y : y + PROBE, x : x + PROBE] for y, x in corners]))
    return 255 * float(np.square(_mended(mender, probes) - probes).mean()) ** 0.5


def _unit(colours: np.ndarray) -> np.ndarray:
    white = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
    return colours.astype(np.float32) / white


@torch.no_grad()
@full_float32()
def _mended(mender: RestorationNetwork, images: np.ndarray) -> np.ndarray:
    """Grey goes through as three equal colours, and so does the black of CMYK."""

    def through(part: Tensor) -> Tensor:
        mended = mender(part.expand(-1, 3, -1, -1))
        return mended if part.shape[1] == 3 else mended.mean(1, keepdim=True)

    batch = torch.from_numpy(images).to(mender.device).permute(0, 3, 1, 2)
    mended = torch.cat([through(part) for part in batch.split(3, 1)], 1)
    return mended.clamp(0, 1).permute(0, 2, 3, 1).cpu().numpy()
