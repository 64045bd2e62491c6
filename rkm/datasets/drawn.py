"""Two sets with known factors that need no download, after dSprites and 3DShapes."""

import colorsys
import itertools

import numpy as np

from rkm.datasets import protocols, scene
from rkm.datasets.split import Split, from_grid

SIDE = 64
SKY = (0.6, 0.88, 0.97)


def sprites() -> Split:
    """A small ellipse at 32×32 positions, against larger, turned squares and hearts."""
    protocol = protocols.dsprites()
    clean, outliers = (
        np.array(
            [_sprite(*index) for index in np.transpose(np.unravel_index(rows, protocol.sizes))]
        )
        for rows in (protocol.clean, protocol.outliers)
    )
    return from_grid(clean, protocol.grid, outliers)


def rooms() -> Split:
    """A small cube under 10×10×10 hues, against a large cylinder seen from 30° to the side."""
    clean = _in_every_hue(scene.render(scene.cube, scale=0.75, degrees=0, side=SIDE))
    outliers = _in_every_hue(scene.render(scene.cylinder, scale=1.25, degrees=30, side=SIDE))
    return from_grid(clean, (10, 10, 10), outliers)


def _sprite(shape: int, scale: int, angle: int, x: int, y: int) -> np.ndarray:
    """White on black, from indices on dSprites' grid. A step in position is one pixel."""
    rows, columns = np.ogrid[:SIDE, :SIDE]
    offset = (columns - 16 - x) + 1j * (16 + y - rows)
    point = offset * np.exp(-2j * np.pi * angle / 39) / (0.5 + scale / 10)
    u, v = np.abs(point.real), point.imag
    if shape == 0:
        inside = np.maximum(u, np.abs(v)) < 10
    elif shape == 1:
        inside = np.hypot(u / 13.5, v / 7) < 1
    else:
        inside = np.hypot(u / 10, (v + 4) / 8 - 0.8 * np.sqrt(u / 10)) < 1
    return inside[..., None] * np.uint8(255)


def _in_every_hue(light: np.ndarray) -> np.ndarray:
    """Colour a rendered scene with each floor, wall and object hue, the last fastest."""
    hues = [colorsys.hsv_to_rgb(step / 10, 1, 1) for step in range(10)]
    palettes = np.array([(*surfaces, SKY) for surfaces in itertools.product(hues, repeat=3)])
    return np.array([(255 * light @ palette).round().astype(np.uint8) for palette in palettes])
