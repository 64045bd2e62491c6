"""Ways to spoil images. Each maps floats in [0, 1], (N, H, W, C), to the same shape, unclipped."""

import io
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, uniform_filter1d


def noise(images: np.ndarray, rng: Generator) -> np.ndarray:
    """The paper's N(0.5, 0.5), read as mean and standard deviation."""
    return images + rng.normal(0.5, 0.5, images.shape)


def mild(images: np.ndarray, rng: Generator) -> np.ndarray:
    return images + rng.normal(0, 0.2, images.shape)


def salt_pepper(images: np.ndarray, rng: Generator) -> np.ndarray:
    pixels = (*images.shape[:3], 1)
    return np.where(rng.random(pixels) < 0.1, rng.integers(0, 2, pixels), images)


def invert(images: np.ndarray, rng: Generator) -> np.ndarray:
    return 1 - images


def patch(images: np.ndarray, rng: Generator) -> np.ndarray:
    """A white square at a random place: 10×10 on 28×28 images, and in proportion on others."""
    patched = images.copy()
    height, width = images.shape[1:3]
    side = round(min(height, width) * 10 / 28)
    for image in patched:
        top, left = rng.integers(0, (height - side + 1, width - side + 1))
        image[top : top + side, left : left + side] = 1
    return patched


def blur(images: np.ndarray, rng: Generator) -> np.ndarray:
    return gaussian_filter(images, sigma=(0, 2, 2, 0))


def dark(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Underexposure to between a tenth and three tenths of the light."""
    return images * rng.uniform(0.1, 0.3, (len(images), 1, 1, 1))


def glare(images: np.ndarray, rng: Generator) -> np.ndarray:
    """A soft bright spot, a quarter of the image in deviation."""
    rows, columns = (np.linspace(0, 1, size) for size in images.shape[1:3])
    y, x = rng.random((2, len(images), 1, 1))
    distance = np.square(rows[:, None] - y) + np.square(columns - x)
    return images + np.exp(-8 * distance)[..., None]


def shake(images: np.ndarray, rng: Generator) -> np.ndarray:
    """Motion blur over a quarter of the width."""
    return uniform_filter1d(images, images.shape[2] // 4, axis=2)


def streaks(images: np.ndarray, rng: Generator) -> np.ndarray:
    """A dirty scanner: two columns stuck at random levels."""
    streaked = images.copy()
    for image in streaked:
        image[:, rng.choice(image.shape[1], 2, replace=False)] = rng.uniform(0.3, 1, (2, 1))
    return streaked


def truncated(images: np.ndarray, rng: Generator) -> np.ndarray:
    """A broken download: mid-grey from some row in the middle half on."""
    height = images.shape[1]
    first = rng.integers(height // 4, 3 * height // 4, (len(images), 1, 1, 1))
    return np.where(np.arange(height)[:, None, None] >= first, 0.5, images)


def watermark(images: np.ndarray, rng: Generator) -> np.ndarray:
    """A half-transparent white word, at a random height."""
    stamp = Image.new("L", (40, 40))
    ImageDraw.Draw(stamp).text((1, 0), "SAMPLE", fill=255)
    ink = np.asarray(stamp.resize(images.shape[2:0:-1]))[..., None] / 255 * 0.7
    shifts = rng.integers(0, 2 * images.shape[1] // 3, len(images))
    cover = np.array([np.roll(ink, shift, axis=0) for shift in shifts]).reshape(-1, *ink.shape)
    return images + cover * (1 - images)


def placeholder(images: np.ndarray, rng: Generator) -> np.ndarray:
    """What a scraper gets for a dead link: always the same crossed box."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in images.shape[1:3]), indexing="ij")
    cross = (np.abs(np.abs(x) - np.abs(y)) < 0.15) & (np.abs(x) < 0.6)
    return np.broadcast_to(np.where(cross, 0.3, 0.8)[..., None], images.shape)


def pixelate(images: np.ndarray, rng: Generator) -> np.ndarray:
    """A thumbnail of a third of the size, enlarged again."""
    rows, columns = (np.arange(size) // 3 * 3 for size in images.shape[1:3])
    return images[:, rows][:, :, columns]


def jpeg(images: np.ndarray, rng: Generator) -> np.ndarray:
    """JPEG at quality 5."""
    decoded = np.empty_like(images)
    for source, target in zip((images * 255).round().astype(np.uint8), decoded, strict=True):
        Image.fromarray(source.squeeze()).save(file := io.BytesIO(), "JPEG", quality=5)
        target[:] = np.asarray(Image.open(file)).reshape(target.shape) / 255
    return decoded


KINDS: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = {
    kind.__name__: kind
    for group in (
        (noise, mild, salt_pepper, invert, patch, blur),
        (dark, glare, shake, streaks, truncated, watermark, placeholder, pixelate, jpeg),
    )
    for kind in group
}
