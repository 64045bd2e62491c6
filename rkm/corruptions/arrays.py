"""The corruptions with which the pipeline contaminates a data set, named by `contaminate.kind`.

Each takes floats in [0, 1] of shape (N, H, W, C), and returns that shape. The caller clips the
result. `strength` is above 0, and scales the damage. The docstrings describe a strength of 1.
"""

from functools import partial

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, uniform_filter1d

from rkm.corruptions.operations import blend, recompress_array, squared_distances
from rkm.corruptions.registry import CORRUPTIONS, register

_corruption = partial(register, CORRUPTIONS.arrays)


@_corruption("noisy", fine=True)
def noise(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Add the N(0.5, 0.5) of Pandey et al. (2020), read as a mean and a standard deviation."""
    return images + strength * rng.normal(0.5, 0.5, images.shape)


@_corruption("noisy", fine=True)
def mild(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Add weaker Gaussian noise, which leaves the mean brightness as it is."""
    return images + strength * rng.normal(0, 0.2, images.shape)


@_corruption("noisy with speckles", fine=True)
def salt_pepper(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Turn a tenth of the pixels black or white."""
    pixels = (*images.shape[:3], 1)
    return np.where(rng.random(pixels) < 0.1 * strength, rng.integers(0, 2, pixels), images)


@_corruption("inverted tones")
def invert(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    return _faded_in(images, 1 - images, strength)


@_corruption("partly covered")
def patch(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Put a white square at a random place. It is 10×10 at 28×28, and in proportion otherwise."""
    patched = images.copy()
    height, width = images.shape[1:3]
    side = _count(min(height, width) * 10 / 28 * strength, min(height, width))
    for image in patched:
        top, left = rng.integers(0, (height - side + 1, width - side + 1))
        image[top : top + side, left : left + side] = 1
    return patched


@_corruption("blurred")
def blur(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    return gaussian_filter(images, sigma=(0, 2 * strength, 2 * strength, 0))


@_corruption("too dark")
def dark(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Underexpose to between a tenth and three tenths of the light."""
    return images * rng.uniform(0.1, 0.3, (len(images), 1, 1, 1)) ** strength


@_corruption("glare")
def glare(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Add a bright Gaussian spot, whose standard deviation is a quarter of the image."""
    height, width = images.shape[1:3]
    y, x = rng.random((2, len(images), 1, 1))
    return images + strength * np.exp(-8 * squared_distances(height, width, y, x))


@_corruption("blurred by motion")
def shake(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Blur horizontally, over a quarter of the width."""
    length = max(2, round(images.shape[2] // 4 * strength))
    return uniform_filter1d(images, length, axis=2)


@_corruption("streaked")
def streaks(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Set two columns to random levels, as a dirty scanner does."""
    streaked = images.copy()
    count = _count(2 * strength, images.shape[2])
    for image in streaked:
        levels = rng.uniform(0.3, 1, (count, 1))
        image[:, rng.choice(image.shape[1], count, replace=False)] = levels
    return streaked


@_corruption("cut off")
def truncated(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Fill with mid-grey from some row in the middle half onwards, as a broken download does."""
    height = images.shape[1]
    first = rng.integers(height // 4, 3 * height // 4, (len(images), 1, 1, 1))
    lost = np.ceil((height - first) * strength)
    return np.where(np.arange(height)[:, None, None] >= height - lost, 0.5, images)


@_corruption("watermarked")
def watermark(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Write a half-transparent white word at a random height."""
    height, width = images.shape[1:3]
    stamp = Image.new("L", (40, 40))
    ImageDraw.Draw(stamp).text((1, 0), "SAMPLE", fill=255)
    ink = np.asarray(stamp.resize((width, height)))[..., None] / 255 * min(0.7 * strength, 1)
    shifts = rng.integers(0, 2 * height // 3, len(images))
    cover = np.array([np.roll(ink, shift, axis=0) for shift in shifts]).reshape(-1, *ink.shape)
    return blend(images, 1, cover)


@_corruption("blank, or a placeholder")
def placeholder(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Replace every image by the same crossed box, such as a scraper gets for a dead link."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in images.shape[1:3]), indexing="ij")
    cross = (np.abs(np.abs(x) - np.abs(y)) < 0.15) & (np.abs(x) < 0.6)
    box = np.broadcast_to(np.where(cross, 0.3, 0.8)[..., None], images.shape)
    return _faded_in(images, box, strength)


@_corruption("pixelated")
def pixelate(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Shrink to a third of the size, and enlarge again without smoothing."""
    block = 1 + 2 * strength
    rows, columns = (np.ceil(np.arange(n) // block * block).astype(int) for n in images.shape[1:3])
    return images[:, rows][:, :, columns]


@_corruption("heavy JPEG blocks", fine=True)
def jpeg(images: np.ndarray, rng: Generator, strength: float = 1) -> np.ndarray:
    """Save as JPEG at quality 5."""
    decoded = np.empty_like(images)
    for row, pixels in enumerate((images * 255).round().astype(np.uint8)):
        decoded[row] = recompress_array(pixels, quality=_count(5 / strength, 100)) / 255
    return decoded


def _faded_in(images: np.ndarray, others: np.ndarray, opacity: float) -> np.ndarray:
    """Lay `others` over the images. From an opacity of 1 on, the result is exactly `others`."""
    return others if opacity >= 1 else blend(images, others, opacity)


def _count(amount: float, most: int) -> int:
    return max(1, round(min(amount, most)))
