"""A small ray marcher: one solid on the floor of a square, roofless room. The y axis is up."""

from collections.abc import Callable

import numpy as np

Distance = Callable[[np.ndarray], np.ndarray]  # from points, (..., 3), to a surface

ROOM_RADIUS, WALL_HEIGHT = 3.5, 2.1
CAMERA, GAZE, FOCAL_LENGTH = (0, 1.45, 2.9), (0, 0.7, 0), 1.9  # in half image widths
SUN, AMBIENT = np.array([0.36, 0.8, 0.48]), 0.65
OVERSAMPLING, STEPS, TOUCHING = 2, 120, 0.01


def cube(points: np.ndarray) -> np.ndarray:
    return np.abs(points - (0, 0.5, 0)).max(-1) - 0.5


def cylinder(points: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(points, -1, 0)
    return np.maximum(np.hypot(x, z), np.abs(y - 0.5)) - 0.5


def render(solid: Distance, scale: float, degrees: float, side: int) -> np.ndarray:
    """The light that each pixel gets from floor, wall, solid and sky: (side, side, 4).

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
    """The camera's place, and a unit direction for each pixel."""
    cos, sin = np.cos(angle), np.sin(angle)
    right = np.array([cos, 0, -sin])
    camera = np.array(CAMERA) @ np.array([right, (0, 1, 0), (sin, 0, cos)])
    forward = (GAZE - camera) / np.linalg.norm(GAZE - camera)
    steps = ((2 * np.arange(side) + 1) / side - 1)[:, None]
    rays = FOCAL_LENGTH * forward + steps * right - steps[:, None] * np.cross(right, forward)
    return camera, rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def _march(distance: Distance, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Where the rays meet a surface, or a point far out if they meet none."""
    for _ in range(STEPS):
        points = points + directions * distance(points).clip(max=1)[..., None]
    return points
