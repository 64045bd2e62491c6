"""Two data sets with known factors, drawn here after dSprites and 3DShapes.

They need no download. The rooms are rendered by marching rays through signed distance functions.
"""

import colorsys
import itertools
from collections.abc import Callable

import numpy as np

from rkm.experiments.datasets import split
from rkm.experiments.datasets.split import Split, from_grid

# Such a function gives the signed distance from points of shape (..., 3) to a surface.
Distance = Callable[[np.ndarray], np.ndarray]

SIDE = 64
ROOM_RADIUS = 3.5
WALL_HEIGHT = 2.1
CAMERA = (0, 1.45, 2.9)
GAZE = (0, 0.7, 0)  # the point that the camera looks at
FOCAL_LENGTH = 1.9  # in half image widths
SUN = np.array([0.36, 0.8, 0.48])
AMBIENT = 0.65  # the share of the light that also reaches the shadows
SKY = (0.6, 0.88, 0.97)
OVERSAMPLING = 2
STEPS = 120  # along each ray
TOUCHING = 0.01  # A point that is this near to a surface lies on it.


def cube(points: np.ndarray) -> np.ndarray:
    return np.abs(points - (0, 0.5, 0)).max(-1) - 0.5


def cylinder(points: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(points, -1, 0)
    return np.maximum(np.hypot(x, z), np.abs(y - 0.5)) - 0.5


def render(solid: Distance, scale: float, degrees: float, side: int) -> np.ndarray:
    """Return the light that each pixel gets from floor, wall, solid and sky, as (side, side, 4).

    The camera circles the solid by `degrees`.
    """

    def scaled(points: np.ndarray) -> np.ndarray:
        return scale * solid(points / scale)

    def surfaces(points: np.ndarray) -> np.ndarray:
        x, y, z = np.moveaxis(points, -1, 0)
        wall = np.maximum(ROOM_RADIUS - np.maximum(np.abs(x), np.abs(z)), y - WALL_HEIGHT)
        return np.stack([y, wall, scaled(points)], -1)

    def nearest(points: np.ndarray) -> np.ndarray:
        return surfaces(points).min(-1)

    points = _march(nearest, *_rays(np.radians(degrees), OVERSAMPLING * side))
    normals = np.stack([nearest(points + d) - nearest(points - d) for d in 1e-3 * np.eye(3)], -1)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True).clip(1e-12)
    sunlit = scaled(_march(scaled, points + 2 * TOUCHING * normals, SUN)) > TOUCHING
    brightness = AMBIENT + (1 - AMBIENT) * sunlit * (normals @ SUN).clip(0)
    light = np.eye(4)[surfaces(points).argmin(-1)] * brightness[..., None]
    light[points[..., 1] > WALL_HEIGHT + TOUCHING] = (0, 0, 0, 1)
    return light.reshape(side, OVERSAMPLING, side, OVERSAMPLING, 4).mean((1, 3))


def _rays(angle: float, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the camera's position, and a unit direction for each pixel."""
    cos, sin = np.cos(angle), np.sin(angle)
    right = np.array([cos, 0, -sin])
    camera = np.array(CAMERA) @ np.array([right, (0, 1, 0), (sin, 0, cos)])
    forward = (GAZE - camera) / np.linalg.norm(GAZE - camera)
    steps = ((2 * np.arange(side) + 1) / side - 1)[:, None]
    rays = FOCAL_LENGTH * forward + steps * right - steps[:, None] * np.cross(right, forward)
    return camera, rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def _march(distance: Distance, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return where the rays meet a surface, or a point far out if they meet none."""
    for _ in range(STEPS):
        points = points + directions * distance(points).clip(max=1)[..., None]
    return points


def sprites() -> Split:
    """Draw a small ellipse at 32×32 positions, against larger, turned squares and hearts."""
    protocol = split.dsprites()

    def draw(rows: np.ndarray) -> np.ndarray:
        indices = np.transpose(np.unravel_index(rows, protocol.sizes))
        return np.array([_sprite(*index) for index in indices])

    return from_grid(draw(protocol.clean), protocol.grid, draw(protocol.outliers))


def rooms() -> Split:
    """Draw a small cube in 10×10×10 hues, against a large cylinder seen from 30° to the side."""
    clean = _in_every_hue(render(cube, scale=0.75, degrees=0, side=SIDE))
    outliers = _in_every_hue(render(cylinder, scale=1.25, degrees=30, side=SIDE))
    return from_grid(clean, (10, 10, 10), outliers)


def _sprite(shape: int, scale: int, angle: int, x: int, y: int) -> np.ndarray:
    """Draw white on black, from indices on dSprites' grid. A step in position is one pixel."""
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
