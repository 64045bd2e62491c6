"""Operations on pixels that several families of corruptions share.

They draw no random numbers. Each corruption draws its own strength and passes it in.
"""

import io
from typing import Any

import numpy as np
from PIL import Image


def recompress(image: Image.Image, **options: Any) -> Image.Image:
    """Return a grey or RGB image as it opens after being saved as JPEG with Pillow's options."""
    file = io.BytesIO()
    image.save(file, "JPEG", **options)
    return Image.open(file).convert(image.mode)


def recompress_array(pixels: np.ndarray, **options: Any) -> np.ndarray:
    """Apply `recompress` to uint8 pixels of shape (H, W, 1) or (H, W, 3)."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.atleast_3d(np.asarray(recompress(image, **options)))


def blend(base: np.ndarray, other: np.ndarray | float, amount: np.ndarray | float) -> np.ndarray:
    """Return `base` for an amount of 0 and `other` for 1. Larger amounts go beyond `other`."""
    return base + amount * (other - base)


def speckle(pixels: np.ndarray, draws: np.ndarray, share: float) -> np.ndarray:
    """Turn a share of the 8-bit pixels black or white, given uniform `draws` from 0 to 1."""
    return np.where(draws < share, 255 * (draws < share / 2), pixels)


def squared_distances(height: int, width: int, y: Any, x: Any) -> np.ndarray:
    """Return each pixel's squared distance from the point (y, x), with shape (H, W, 1).

    Both sides of the image run from 0 to 1. Points of shape (N, 1, 1) give (N, H, W, 1).
    """
    down = np.linspace(0, 1, height)[:, None] - y
    across = np.linspace(0, 1, width) - x
    return (np.square(down) + np.square(across))[..., None]
