"""A short profile of each image: what a latent code cannot see.

Mild noise and blur barely move a code, and a blurred image reconstructs better than a sharp one.
The measures here are general statistics of detail, brightness and colour at a few scales. Each is
on a log or logit scale, where one unit means about as much for all of them, and each has a floor,
so that differences too small to see count for nothing.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from rkm.io.pixels import to_float
from rkm.nn.losses import blur

ENERGY_FLOOR = 1e-4  # a deviation of 2.5 grey levels
LEVELS = 8  # of brightness; more see fainter changes, and leave each level too few images
EDGE = 0.15  # a step this large in any channel is wholly an edge

# What it means in plain words when a measure is unusually high, and when it is unusually low.
Meaning = tuple[str, str]
GRAIN = "more grain or noise", "less fine detail (blurred or blank)"
EDGES = "harder edges", "softer edges (blurred or faint)"
CONTRAST = "more contrast", "less contrast"
BRIGHTNESS = "a brighter tone", "a darker tone"
BRIGHT_PARTS = "a brighter area", "dimmer highlights"
DARK_PARTS = "fewer dark areas", "a darker area"
LAYOUT = "light and dark in unusual places", "a plainer layout"
OUTLINE = "outlines in unusual places", "fewer outlines"
TINT = "an unusual tint", "an unusual tint"
COLOUR = "stronger colours", "weaker colours"
FIT = "a poorer reconstruction", "less detail to reconstruct"
LOCAL_FIT = "an area that the model cannot reconstruct", "less detail to reconstruct"

Measures = list[tuple[Meaning, Tensor]]


class Counted(tuple[str, str]):
    """The meaning of a share of pixels past a threshold. It jumps as a flat area crosses that."""


class Template(NamedTuple):
    """What the training images look like at each position."""

    median: Tensor  # (C, H, W)
    surprise: Tensor  # (LEVELS, H, W): minus the log of each brightness level's frequency
    # (H - 1, W - 1): the same for an edge. Only for colour, where brightness hides the layout.
    edges: Tensor | None = None

    @classmethod
    def fit(cls, images: Tensor, exposure_tolerance: float = 0.0) -> "Template":
        """From uint8 (N, H, W, C) images. The tolerance is in grey levels."""
        # A flat area at the border of two levels must not be a surprise on either side of it.
        leeway = exposure_tolerance / 255
        shifts = torch.linspace(-leeway, leeway, 9).tolist() if leeway else [0.0]
        counts = torch.stack([_level_counts(images, shift) for shift in shifts]).amax(0)
        median = images.median(0).values.permute(2, 0, 1) / 255
        surprise = -(counts / len(images) + 0.002).log()
        if images.shape[3] == 1:
            return cls(median, surprise)
        edges = torch.stack([_edges(to_float(chunk)).sum(0) for chunk in images.split(64)]).sum(0)
        return cls(median, surprise, -(edges / len(images) + 0.002).log())

    def parts(self) -> dict[str, Tensor]:
        return {name: part for name, part in self._asdict().items() if part is not None}


def is_darker(shifts: np.ndarray, deviations: np.ndarray, meanings: list[Meaning]) -> bool:
    """Whether an image's measures differ from the usual ones as they would with less light.

    That lowers nearly all of them. So does blur, but it takes far more fine detail than coarse.
    """
    fine, coarse, tone, peak = map(meanings.index, (GRAIN, CONTRAST, BRIGHTNESS, BRIGHT_PARTS))
    dimmed = deviations[peak] < -2 and deviations[tone] < -1
    return bool(dimmed and shifts[coarse] < 0.1 + 0.6 * shifts[fine])


def appearance(batch: Tensor, template: Template) -> Measures:
    """Measures of the images alone, which no amount of training changes."""
    grey = batch.mean(1, keepdim=True)
    fine, middle, coarse, _ = _bands(batch)
    grain = _log(_windows(fine.square()))
    light = _logit(_windows(grey))
    areas = _logit(_windows(grey, scale=2))
    surprise = template.surprise.gather(0, _levels(grey[:, 0]))[:, None]
    quarter, floor = light.shape[1] // 4, round(0.02 * light.shape[1])
    measures = [
        (GRAIN, _energy(fine)),
        (GRAIN, _log(_mean(fine.abs()).square())),
        (GRAIN, grain[:, floor]),
        (GRAIN, grain[:, :quarter].mean(1)),
        (GRAIN, grain.mean(1)),
        (EDGES, grain[:, -1]),
        (EDGES, _energy(middle)),
        (EDGES, _energy(batch.diff(dim=2))),
        (EDGES, _energy(batch.diff(dim=3))),
        (CONTRAST, _energy(coarse)),
        (CONTRAST, _log(batch.var((1, 2, 3)))),
        (BRIGHTNESS, _logit(_mean(batch))),
        (BRIGHTNESS, light.mean(1)),
        (DARK_PARTS, light[:, floor]),
        (DARK_PARTS, light[:, :quarter].mean(1)),
        (DARK_PARTS, areas[:, 0]),
        (Counted(DARK_PARTS), _logit(_mean((batch >= 0.02).float()))),
        (BRIGHT_PARTS, light[:, -1]),
        (BRIGHT_PARTS, areas[:, -1]),
        (Counted(BRIGHT_PARTS), _logit(_mean((batch > 0.98).float()))),
        (LAYOUT, _energy(batch - template.median)),
        (LAYOUT, _mean(surprise).abs().add(0.01).log()),
        (LAYOUT, _windows(surprise)[:, -1].abs().add(0.01).log()),
    ]
    if batch.shape[1] > 1:
        chroma = batch - grey
        means = (batch.mean((2, 3)) + 0.05).log()
        # Tints vary little. The factor gives them the spread of the other measures.
        measures += [(TINT, 4 * tint) for tint in means.diff(dim=1).T]
        measures += [(COLOUR, _energy(chroma)), (GRAIN, _energy(_bands(chroma)[0]))]
    if template.edges is not None:
        edges = _edges(batch)
        surprise = (edges * template.edges).sum((1, 2)) / (edges.sum((1, 2)) + 1)
        measures.append((OUTLINE, surprise.abs().add(0.05).log()))
    return measures


def misfit(batch: Tensor, reconstruction: Tensor) -> Measures:
    """Measures of what the model leaves unexplained."""
    residual = batch - reconstruction
    local = _log(_windows(residual.square()))
    return [
        *((FIT, _energy(band)) for band in _bands(residual)),
        (FIT, _energy(residual)),
        (FIT, local.mean(1)),
        (LOCAL_FIT, local[:, -1]),
    ]


def _side(batch: Tensor) -> float:
    return (batch.shape[2] * batch.shape[3]) ** 0.5


def _bands(batch: Tensor) -> list[Tensor]:
    """Four frequency bands that sum to the image, from single pixels to a seventh of its side."""
    widest = max(2, _side(batch) / 7)
    levels = [batch, *(blur(batch, sigma) for sigma in (0.6, (0.6 * widest) ** 0.5, widest))]
    return [*(levels[i] - levels[i + 1] for i in range(3)), levels[3]]


def _windows(maps: Tensor, scale: int = 1) -> Tensor:
    """Means over overlapping squares of `scale` sevenths of the side, ascending for each image."""
    size = max(2, round(_side(maps) / 7))
    window = min(scale * size, *maps.shape[2:])
    pooled = avg_pool2d(maps.mean(1, keepdim=True), window, max(1, size // (2 * scale)))
    return pooled.flatten(1).sort(1).values


def _edges(batch: Tensor) -> Tensor:
    """From 0 to 1 at each pixel, whatever the colours that meet there."""
    down, across = batch.diff(dim=2)[..., :-1], batch.diff(dim=3)[..., :-1, :]
    return (torch.maximum(down.abs(), across.abs()).amax(1) / EDGE).clamp(max=1).square()


def _level_counts(images: Tensor, shift: float) -> Tensor:
    counts = torch.zeros(LEVELS, *images.shape[1:3])
    for chunk in images.split(64):
        levels = _levels((chunk.float().mean(3) / 255 + shift).clamp(min=0))
        counts.scatter_add_(0, levels, torch.ones(levels.shape))
    return counts


def _levels(grey: Tensor) -> Tensor:
    return (grey * LEVELS).long().clamp(max=LEVELS - 1)


def _mean(maps: Tensor) -> Tensor:
    return maps.mean((1, 2, 3))


def _log(energy: Tensor) -> Tensor:
    return (energy + ENERGY_FLOOR).log() / 2


def _energy(maps: Tensor) -> Tensor:
    return _log(_mean(maps.square()))


def _logit(share: Tensor) -> Tensor:
    return (0.02 + 0.96 * share).logit() / 2
