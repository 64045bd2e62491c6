"""Statistics of an image that its latent code cannot show. Together they are its profile.

Mild noise and blur barely move a code, and a blurred image is reconstructed better than a sharp
one. So these statistics describe detail, brightness and colour at a few scales. Each is on a log or
logit scale, where one unit means about as much for all of them. Each also has a floor, so that
differences too small to see count for nothing.

Saved models depend on the statistics' order and on their exact values.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from rkm.io.pixels import to_float
from rkm.nn.losses import blur

ENERGY_FLOOR = 1e-4  # This is the square of a deviation of 2.5 grey levels.
# More levels of brightness would show fainter changes, but leave each level too few images.
LEVELS = 8
FULL_EDGE = 0.15  # A step this large in any channel counts wholly as an edge.
MIN_FREQUENCY = 0.002  # This is added to a frequency, so that what was never seen has a finite log.

# What it means in plain words when a statistic is unusually high, and when it is unusually low.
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

Statistics = list[tuple[Meaning, Tensor]]  # Each tensor has one value for each image.


class PixelShare(tuple[str, str]):
    """The meaning of a statistic that is the share of pixels past some level of brightness.

    Such a statistic jumps when a flat area crosses that level, so a fixed camera cannot use it.
    """


class Template(NamedTuple):
    """What the training images look like at each position."""

    median: Tensor  # (C, H, W)
    level_nll: Tensor  # (LEVELS, H, W): the negative log-likelihood of each level of brightness
    # (H - 1, W - 1): the same for an edge. Only colour images have it, since among varied hues
    # brightness says little of the layout.
    edge_nll: Tensor | None = None

    @classmethod
    def fit(cls, images: Tensor, exposure_tolerance: float = 0.0) -> "Template":
        """Learn it from uint8 images of shape (N, H, W, C). The tolerance is in grey levels."""
        # A flat area at the border of two levels must be likely on both sides of that border.
        leeway = exposure_tolerance / 255
        shifts = torch.linspace(-leeway, leeway, 9).tolist() if leeway else [0.0]
        level_counts = torch.stack([_level_counts(images, shift) for shift in shifts]).amax(0)
        level_nll = -(level_counts / len(images) + MIN_FREQUENCY).log()
        median = images.median(0).values.permute(2, 0, 1) / 255
        if images.shape[3] == 1:
            return cls(median, level_nll)
        chunk_counts = [_edges(to_float(chunk)).sum(0) for chunk in images.split(64)]
        edge_counts = torch.stack(chunk_counts).sum(0)
        return cls(median, level_nll, -(edge_counts / len(images) + MIN_FREQUENCY).log())

    def to(self, device: torch.device) -> "Template":
        edge_nll = None if self.edge_nll is None else self.edge_nll.to(device)
        return Template(self.median.to(device), self.level_nll.to(device), edge_nll)


def appearance_statistics(batch: Tensor, template: Template) -> Statistics:
    """Describe float images of shape (N, C, H, W) alone. No training changes these statistics."""
    grey = batch.mean(1, keepdim=True)
    fine, middle, coarse, _ = _bands(batch)
    grain = _log(_window_means(fine.square())).sort(1).values
    light = _logit(_window_means(grey)).sort(1).values
    areas = _logit(_window_means(grey, scale=2))
    level_nll = template.level_nll.gather(0, _levels(grey[:, 0]))[:, None]
    quarter = light.shape[1] // 4
    near_lowest = round(0.02 * light.shape[1])
    statistics = [
        (GRAIN, _energy(fine)),
        (GRAIN, _log(_mean(fine.abs()).square())),
        (GRAIN, grain[:, near_lowest]),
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
        (DARK_PARTS, light[:, near_lowest]),
        (DARK_PARTS, light[:, :quarter].mean(1)),
        (DARK_PARTS, areas.amin(1)),
        (PixelShare(DARK_PARTS), _logit(_mean((batch >= 0.02).float()))),
        (BRIGHT_PARTS, light[:, -1]),
        (BRIGHT_PARTS, areas.amax(1)),
        (PixelShare(BRIGHT_PARTS), _logit(_mean((batch > 0.98).float()))),
        (LAYOUT, _energy(batch - template.median)),
        (LAYOUT, _mean(level_nll).abs().add(0.01).log()),
        (LAYOUT, _window_means(level_nll).amax(1).abs().add(0.01).log()),
    ]
    if batch.shape[1] > 1:
        chroma = batch - grey
        log_means = (batch.mean((2, 3)) + 0.05).log()
        # Tints vary little. The factor gives them the spread of the other statistics.
        statistics += [(TINT, 4 * tint) for tint in log_means.diff(dim=1).T]
        statistics += [(COLOUR, _energy(chroma)), (GRAIN, _energy(_bands(chroma)[0]))]
    if template.edge_nll is not None:
        edges = _edges(batch)
        edge_nll = (edges * template.edge_nll).sum((1, 2)) / (edges.sum((1, 2)) + 1)
        statistics.append((OUTLINE, edge_nll.abs().add(0.05).log()))
    return statistics


def residual_statistics(batch: Tensor, reconstruction: Tensor) -> Statistics:
    """Describe what the model leaves unexplained in each image."""
    residual = batch - reconstruction
    local = _log(_window_means(residual.square()))
    return [
        *((FIT, _energy(band)) for band in _bands(residual)),
        (FIT, _energy(residual)),
        (FIT, local.mean(1)),
        (LOCAL_FIT, local.amax(1)),
    ]


def meanings_of(template: Template) -> list[Meaning]:
    """Return the meaning of each statistic of appearance, and then of each of the residual."""
    batch = template.median[None]
    statistics = appearance_statistics(batch, template) + residual_statistics(batch, batch)
    return [meaning for meaning, _ in statistics]


def is_darker(shifts: np.ndarray, deviations: np.ndarray, meanings: list[Meaning]) -> bool:
    """Return whether an image's statistics differ from the usual ones as with less light.

    `shifts` are the differences, and `deviations` are the same in standard deviations. Less light
    lowers nearly all of them. So does blur, but that takes far more fine detail than coarse.
    """
    fine, coarse, tone, peak = map(meanings.index, (GRAIN, CONTRAST, BRIGHTNESS, BRIGHT_PARTS))
    is_dimmed = deviations[peak] < -2 and deviations[tone] < -1
    return bool(is_dimmed and shifts[coarse] < 0.1 + 0.6 * shifts[fine])


def _side(batch: Tensor) -> float:
    return (batch.shape[2] * batch.shape[3]) ** 0.5


def _bands(batch: Tensor) -> list[Tensor]:
    """Split images into four frequency bands, from single pixels to a seventh of the side."""
    widest = max(2, _side(batch) / 7)
    sigmas = 0.6, (0.6 * widest) ** 0.5, widest
    levels = [batch, *(blur(batch, sigma) for sigma in sigmas)]
    return [*(levels[i] - levels[i + 1] for i in range(3)), levels[3]]


def _window_means(maps: Tensor, scale: int = 1) -> Tensor:
    """Return the means over overlapping squares of `scale` sevenths of the side."""
    seventh = max(2, round(_side(maps) / 7))
    window = min(scale * seventh, *maps.shape[2:])
    stride = max(1, seventh // (2 * scale))
    # The images are pooled as the channels of one, since only that axis is vectorised on a CPU.
    stacked = maps.mean(1)[None].contiguous(memory_format=torch.channels_last)
    return avg_pool2d(stacked, window, stride)[0].flatten(1).contiguous()


def _edges(batch: Tensor) -> Tensor:
    """Return how much each pixel is an edge, from 0 to 1, whatever the colours that meet there."""
    down = batch.diff(dim=2)[..., :-1]
    across = batch.diff(dim=3)[..., :-1, :]
    steps = torch.maximum(down.abs(), across.abs()).amax(1)
    return (steps / FULL_EDGE).clamp(max=1).square()


def _level_counts(images: Tensor, shift: float) -> Tensor:
    """Count how often each position has each level of brightness, once `shift` is added."""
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
