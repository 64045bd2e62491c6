"""Ways to spoil images. Each kind maps floats in [0, 1], (N, H, W, C), to the same shape."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter


def _noise(images: np.ndarray, rng: Generator) -> np.ndarray:
    """The paper's N(0.5, 0.5), read as mean and standard deviation."""
    return images + rng.normal(0.5, 0.5, images.shape)


def _mild(images: np.ndarray, rng: Generator) -> np.ndarray:
    return images + rng.normal(0, 0.2, images.shape)


def _salt_pepper(images: np.ndarray, rng: Generator) -> np.ndarray:
    pixels = (*images.shape[:3], 1)
    return np.where(rng.random(pixels) < 0.1, rng.integers(0, 2, pixels), images)


def _invert(images: np.ndarray, rng: Generator) -> np.ndarray:
    return 1 - images


def _patch(images: np.ndarray, rng: Generator) -> np.ndarray:
    """A white square at a random place: 10×10 on 28×28 images, and in proportion on others."""
    patched = images.copy()
    height, width = images.shape[1:3]
    side = round(min(height, width) * 10 / 28)
    for image in patched:
        top, left = rng.integers(0, (height - side + 1, width - side + 1))
        image[top : top + side, left : left + side] = 1
    return patched


def _blur(images: np.ndarray, rng: Generator) -> np.ndarray:
    return gaussian_filter(images, sigma=(0, 2, 2, 0))


KINDS: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = {
    "noise": _noise,
    "mild": _mild,
    "salt_pepper": _salt_pepper,
    "invert": _invert,
    "patch": _patch,
    "blur": _blur,
}


def spoil(images: np.ndarray, kind: str, rng: Generator) -> np.ndarray:
    """Spoil every uint8 image, clipping to the valid range."""
    return (KINDS[kind](images / 255, rng).clip(0, 1) * 255).round().astype(np.uint8)


def contaminate(
    images: np.ndarray, kind: str, fraction: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A copy of the images with a random `fraction` of them spoiled, and the mask of those."""
    mask = rng.permutation(len(images)) < round(fraction * len(images))
    dirty = images.copy()
    dirty[mask] = spoil(images[mask], kind, rng)
    return dirty, mask
