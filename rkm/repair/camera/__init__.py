"""The network that removes a camera's own noise, and the test of whether a photo has such noise.

That noise is weak and clumped, and a set that has it often holds no clean photo to learn from. So
the weights ship with rkm. `benchmarks/camera/fit.py` rebuilds them from simulated cameras.
"""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from rkm.corruptions.camera import FROM_YCC, TO_YCC
from rkm.nn.losses import squared_errors
from rkm.nn.unet import WIDTHS
from rkm.repair.network import RestorationNetwork, in_levels, probed

MODEL_FILE = Path(__file__).with_name("model.safetensors")

OCTAVES = 4  # The clumps of colour noise are up to about 2 ** OCTAVES pixels wide.
BAND_GAIN = 128  # Noise of a level or two is amplified to about 1, and chroma twice as much.
# A gain counts for little below these squared errors. The second is for crops without noise, whose
# error can reach zero, and which would otherwise make the network too cautious.
GOOD_ENOUGH = 4e-5
GOOD_ENOUGH_IF_CLEAN = 2.4e-4
LEVEL_ERROR = 0.25  # In training, the logarithm of the level that it is told errs by this much.

# A photo has camera noise if the clumps that the network removes reach this share of its finest
# detail. A lower share takes more photos with weak noise, and more clean ones with fine texture.
MIN_SHARE = 0.55
DETAIL_FLOOR = 0.25  # in levels of 255. Rounding alone gives about this much detail.
MIN_NOISE = 1.2  # It must also remove this many levels. It removes about one from a blurred photo.
MIN_SIDE = 96  # A smaller image was shrunk, which averages a camera's noise away.

# The noise's level is this multiple of this quantile of what the network removes, block by block.
LEVEL_FACTOR, LEVEL_QUANTILE, LEVEL_BLOCK = 1.5, 0.7, 16


class CameraNetwork(RestorationNetwork):
    """Splits an image into octaves of luma and chroma, and says how much of each to keep where.

    This is a Wiener filter whose gains a U-Net sets for each pixel, beside a small correction that
    it adds. On weak noise it learns faster than a U-Net that has to draw the noise itself.

    Within a small area, texture and noise can look alike. So the network may be told the noise's
    level, which is its root mean square in levels of 255.
    """

    inputs, outputs = 5 + 3 * OCTAVES, 3 + 2 * OCTAVES
    amplification: Tensor
    noise_width = 2
    told_share = 0.75  # In training, it is told the level of this share of the crops.
    level = 0.0  # It is told this outside training. Zero means that the level is unknown.

    def __init__(self, seed: int = 0, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__(seed, widths)
        # Both chroma channels of an octave share one gain.
        gain_of_band = [0, 1, 2] + [3 + 2 * k + c for k in range(OCTAVES) for c in (0, 1, 1)]
        constants = {
            "to_ycc": torch.tensor(TO_YCC),
            "bands_to_rgb": torch.tensor(FROM_YCC).T.repeat(1 + OCTAVES, 1),
            "amplification": BAND_GAIN * torch.tensor([1.0, 2, 2] * OCTAVES)[:, None, None],
            "sharing": torch.eye(self.outputs)[:, gain_of_band],
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    @property
    def reach(self) -> int:
        return super().reach + 2**OCTAVES

    def told(self, level: float) -> Self:
        """Return a network with the same weights, which knows the noise's level."""
        network = copy.copy(self)
        network.level = level
        return network

    def forward(self, batch: Tensor, levels: Tensor | None = None) -> Tensor:
        if levels is None:
            levels = batch.new_full((len(batch),), self.level)
        hints = (levels > 0)[:, None] * torch.stack([levels**0, (levels.clamp(min=1) / 4).log()], 1)
        planes = hints[:, :, None, None].expand(-1, -1, *batch.shape[2:])
        bands = octaves(torch.einsum("ij,njhw->nihw", self.to_ycc, batch).contiguous(), OCTAVES)
        amplified = bands * self.amplification
        compressed = amplified * (1 + amplified.abs()).rsqrt()  # Edges would drown the noise.
        gains = self.network(torch.cat([2 * batch - 1, compressed, planes], 1)).permute(0, 2, 3, 1)
        # The first three outputs scale a constant, and so are the added correction.
        constant = bands.new_full(batch.shape, 1 / BAND_GAIN)
        terms = torch.cat([constant, bands], 1).permute(0, 2, 3, 1).contiguous()
        return batch + ((gains @ self.sharing * terms) @ self.bands_to_rgb).permute(0, 3, 1, 2)

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        given, clean = batch[:, :3], batch[:, 3:]
        levels = 255 * squared_errors(clean, given).sqrt() * (LEVEL_ERROR * noise[:, 0]).exp()
        is_told = (1 + (noise[:, 1] / 2**0.5).erf()) / 2 < self.told_share
        errors = squared_errors(clean, self(given, is_told * levels.clamp(min=1)))
        floors = torch.where((given == clean).flatten(1).all(1), GOOD_ENOUGH_IF_CLEAN, GOOD_ENOUGH)
        return {"loss": (weights * (errors + floors).log()).mean(), "mse": errors.mean()}


def shipped_network() -> CameraNetwork:
    return CameraNetwork.from_tensors(load_file(MODEL_FILE))


def removed_noise(network: CameraNetwork, colours: np.ndarray) -> float:
    """Return how much camera noise the network finds in an image, in levels of 255, or else 0.

    It also removes a little from a clean photo, but that is small beside the photo's finest detail.
    Only the clumps count, since noise that is as fine as the pixels is not a camera's.
    """
    if min(colours.shape[:2]) < MIN_SIDE:
        return 0.0
    probes, changes = probed(network, colours)
    given, removed = (255 * torch.from_numpy(x).permute(0, 3, 1, 2) for x in (probes, changes))
    clumps, detail = (
        part.square().mean((1, 2, 3)).sqrt()
        for part in (removed - octaves(removed, 1), octaves(given, 1))
    )
    share, amount = (clumps / (detail + DETAIL_FLOOR)).median(), in_levels(changes)
    return amount if share >= MIN_SHARE and amount >= MIN_NOISE else 0.0


def noise_level(network: CameraNetwork, colours: np.ndarray) -> float:
    """Estimate the level of a photo's noise from what the network removes without being told it."""
    removed = 255 * torch.from_numpy(probed(network, colours)[1])
    blocks = functional.avg_pool2d(removed.square().mean(3), LEVEL_BLOCK, ceil_mode=True).sqrt()
    return LEVEL_FACTOR * float(blocks.quantile(LEVEL_QUANTILE))


def octaves(batch: Tensor, count: int) -> Tensor:
    """Return the finest bands of the à trous wavelet transform, as (N, count × C, H, W)."""
    bands = []
    for octave in range(count):
        step = 2**octave
        padded = functional.pad(batch, (step,) * 4, "replicate")
        rows = padded[:, :, : -2 * step] + padded[:, :, 2 * step :] + 2 * padded[:, :, step:-step]
        smooth = (rows[..., : -2 * step] + rows[..., 2 * step :] + 2 * rows[..., step:-step]) / 16
        bands.append(batch - smooth)
        batch = smooth
    return torch.cat(bands, 1)
