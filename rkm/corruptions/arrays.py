"""The corruptions with which the pipeline contaminates a data set, named by `contaminate.kind`.

Each takes floats in [0, 1] of shape (N, H, W, C), and returns that shape. The caller clips the
result.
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
def noise(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Add the N(0.5, 0.5) of Pandey et al. (2020), read as a mean and a standard deviation."""
    return images + rng.normal(0.5, 0.5, images.shape)


@_corruption("noisy", fine=True)
def mild(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Add weaker Gaussian noise, which leaves the mean brightness as it is."""
    return images + rng.normal(0, 0.2, images.shape)


@_corruption("noisy with speckles", fine=True)
def salt_pepper(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Turn a tenth of the pixels black or white."""
    pixels = (*images.shape[:3], 1)
    return np.where(rng.random(pixels) < 0.1, rng.integers(0, 2, pixels), images)


@_corruption("inverted tones")
def invert(images: np.ndarray, rng: Generator) -> np.ndarray:
    return 1 - images


@_corruption("partly covered")
def patch(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Put a white square at a random place. It is 10×10 at 28×28, and in proportion otherwise."""
    patched = images.copy()
    height, width = images.shape[1:3]
    side = round(min(height, width) * 10 / 28)
    for image in patched:
        top, left = rng.integers(0, (height - side + 1, width - side + 1))
        image[top : top + side, left : left + side] = 1
    return patched


@_corruption("blurred")
def blur(images: np.ndarray, rng: Generator) -> np.ndarray:
    return gaussian_filter(images, sigma=(0, 2, 2, 0))


@_corruption("too dark")
def dark(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Underexpose to between a tenth and three tenths of the light."""
    return images * rng.uniform(0.1, 0.3, (len(images), 1, 1, 1))


@_corruption("glare")
def glare(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Add a bright Gaussian spot, whose standard deviation is a quarter of the image."""
    height, width = images.shape[1:3]
    y, x = rng.random((2, len(images), 1, 1))
    return images + np.exp(-8 * squared_distances(height, width, y, x))


@_corruption("blurred by motion")
def shake(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Blur horizontally, over a quarter of the width."""
    return uniform_filter1d(images, images.shape[2] // 4, axis=2)


@_corruption("streaked")
def streaks(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Set two columns to random levels, as a dirty scanner does."""
    streaked = images.copy()
    for image in streaked:
        levels = rng.uniform(0.3, 1, (2, 1))
        image[:, rng.choice(image.shape[1], 2, replace=False)] = levels
    return streaked


@_corruption("cut off")
def truncated(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Fill with mid-grey from some row in the middle half onwards, as a broken download does."""
    height = images.shape[1]
    first = rng.integers(height // 4, 3 * height // 4, (len(images), 1, 1, 1))
    return np.where(np.arange(height)[:, None, None] >= first, 0.5, images)


@_corruption("watermarked")
def watermark(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Write a half-transparent white word at a random height."""
    height, width = images.shape[1:3]
    stamp = Image.new("L", (40, 40))
    ImageDraw.Draw(stamp).text((1, 0), "SAMPLE", fill=255)
    ink = np.asarray(stamp.resize((width, height)))[..., None] / 255 * 0.7
    shifts = rng.integers(0, 2 * height // 3, len(images))
    cover = np.array([np.roll(ink, shift, axis=0) for shift in shifts]).reshape(-1, *ink.shape)
    return blend(images, 1, cover)


@_corruption("blank, or a placeholder")
def placeholder(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Replace every image by the same crossed box, such as a scraper gets for a dead link."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in images.shape[1:3]), indexing="ij")
    cross = (np.abs(np.abs(x) - np.abs(y)) < 0.15) & (np.abs(x) < 0.6)
    return np.broadcast_to(np.where(cross, 0.3, 0.8)[..., None], images.shape)


@_corruption("pixelated")
def pixelate(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Shrink to a third of the size, and enlarge again without smoothing."""
    rows, columns = (np.arange(size) // 3 * 3 for size in images.shape[1:3])
    return images[:, rows][:, :, columns]


@_corruption("heavy JPEG blocks", fine=True)
def jpeg(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Save as JPEG at quality 5."""
    decoded = np.empty_like(images)
    for row, pixels in enumerate((images * 255).round().astype(np.uint8)):
        decoded[row] = recompress_array(pixels, quality=5) / 255
    return decoded
