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

# A gain counts for little below this squared error. With a lower value, harm to clean crops costs
# so much that the network is slow to touch JPEG blocks.
GOOD_ENOUGH = 6e-4
# The finest detail is also given amplified, since the edges of JPEG blocks are only a few levels
# high and would go unnoticed beside the image itself.
FINE_GAIN = 16

TILE = 768  # Larger tiles waste less on their margins, but fall out of a CPU's cache.
SMALLEST_TILE = 48  # Below this, nearly all the work goes to the margins.
# The change to an image is measured on a grid of small squares, the probes.
PROBES_PER_SIDE = 3
PROBE_SIDE = 96


class RestorationNetwork(Trainable):
    """A U-Net that adds a correction to RGB images in [0, 1].

    It trains on rows of six channels: a corrupted crop, and then the same crop as it was.
    """

    separable = True
    inputs, outputs = 6, 3  # the U-Net's channels

    def __init__(self, seed: int = 0, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        with initialising(seed):
            self.network = UNet(self.inputs, self.outputs, widths)

    @property
    def reach(self) -> int:
        """No pixel further than this from a cell of the U-Net's grid affects that cell."""
        return self.network.reach

    def matrices(self) -> list[Tensor]:
        return self.network.matrices()

    def forward(self, batch: Tensor) -> Tensor:
        # Up to torch 2.11, MPS misreads a slice of a channels-last tensor, such as `loss` passes.
        fine = batch - functional.avg_pool2d(batch.contiguous(), 3, 1, 1, count_include_pad=False)
        return batch + self.network(torch.cat([4 * batch - 2, FINE_GAIN * fine], 1)) / 8

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Average the errors' logarithms, so that ruined crops do not drown the mild ones."""
        errors = squared_errors(batch[:, 3:], self(batch[:, :3]))
        return {"loss": (weights * (errors + GOOD_ENOUGH).log()).mean(), "mse": errors.mean()}

    def to_tensors(self) -> Tensors:
        tensors = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        return tensors | {"widths": torch.tensor(self.network.widths)}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        model = cls(widths=tensors["widths"].tolist())
        model.load_state_dict({name: t for name, t in tensors.items() if name != "widths"})
        return model


def restore(model: RestorationNetwork, colours: np.ndarray, tile: int = TILE) -> np.ndarray:
    """Restore an image of shape (H, W, C), and keep its type: uint8, uint16, or floats in [0, 1].

    If a GPU's memory runs out, it starts again with smaller tiles.
    """
    grid = model.network.grid  # A tile's side must be a multiple of this.
    cells = Shrinking(tile // grid, SMALLEST_TILE // grid)
    while True:
        try:
            return _in_tiles(model, colours, cells.size * grid)
        except RuntimeError as error:
            cells.shrink(error, cells.size)


def _in_tiles(model: RestorationNetwork, colours: np.ndarray, tile: int) -> np.ndarray:
    """Restore tile by tile. Each sees all pixels that can affect it, so there are no seams.

    The results for a tile and for its transpose are averaged. A flip would move JPEG's grid.
    """
    reach = model.reach
    result = np.empty_like(colours)
    corners = list(product(*(range(0, side, tile) for side in colours.shape[:2])))
    bar = progress("tiles", len(corners), "tile", iterable=corners, delay=5, leave=False)
    for top, left in bar:
        above, beside = min(reach, top), min(reach, left)
        seen = colours[top - above : top + tile + reach, left - beside : left + tile + reach]
        batch = _unit(seen)[None]
        transposed = _restored(model, batch.swapaxes(1, 2)).swapaxes(1, 2)
        mean = (_restored(model, batch) + transposed) / 2
        restored = mean[0, above : above + tile, beside : beside + tile]
        if colours.dtype.kind == "u":
            restored = np.rint(restored * np.iinfo(colours.dtype).max)
        result[top : top + tile, left : left + tile] = restored
    return result


def change(model: RestorationNetwork, colours: np.ndarray) -> float:
    """Estimate how much the network changes an image, as a root mean square in levels of 255."""
    return in_levels(probed(model, colours)[1])


def in_levels(differences: np.ndarray) -> float:
    """Return the root mean square of differences between images in [0, 1], in levels of 255."""
    return 255 * float(np.square(differences).mean()) ** 0.5


def probed(model: RestorationNetwork, colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an image's probes, (N, H, W, C) in [0, 1], and what the network adds to them."""

    def starts(side: int) -> set[int]:
        middles = (np.arange(PROBES_PER_SIDE) + 0.5) * side / PROBES_PER_SIDE
        firsts = (middles - PROBE_SIDE / 2).clip(0, max(0, side - PROBE_SIDE))
        return {int(first) // JPEG_GRID * JPEG_GRID for first in firsts}

    corners = product(*map(starts, colours.shape[:2]))
    squares = [colours[y : y + PROBE_SIDE, x : x + PROBE_SIDE] for y, x in corners]
    probes = _unit(np.stack(squares))
    return probes, _restored(model, probes) - probes


def _unit(colours: np.ndarray) -> np.ndarray:
    """Return the colours as float32 in [0, 1]."""
    white = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
    return colours.astype(np.float32) / white


@torch.no_grad()
@full_float32()
def _restored(model: RestorationNetwork, images: np.ndarray) -> np.ndarray:
    """Restore a batch, (N, H, W, C). Grey and CMYK's black go through as three equal colours."""

    def through(part: Tensor) -> Tensor:
        restored = model(part.expand(-1, 3, -1, -1))
        return restored if part.shape[1] == 3 else restored.mean(1, keepdim=True)

    batch = torch.from_numpy(images).to(model.device).permute(0, 3, 1, 2)
    restored = torch.cat([through(part) for part in batch.split(3, 1)], 1)
    return restored.clamp(0, 1).permute(0, 2, 3, 1).cpu().numpy()
