"""The corruptions that the repairer learns to undo, each at a random strength.

Each takes one uint8 crop of shape (H, W, C), with one channel or three. There is no blur among
them: in a small crop it looks like the background of a clean photo, so the network would learn to
leave it.
"""

from functools import partial

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from rkm.corruptions.operations import recompress_array, speckle
from rkm.corruptions.registry import CORRUPTIONS, HARMLESS, register

_corruption = partial(register, CORRUPTIONS.crops)


@_corruption(HARMLESS)
def unchanged(crop: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the crop itself, so that the network also learns to leave a clean image alone."""
    return crop


@_corruption("noisy", fine=True)
def noise(crop: np.ndarray, rng: Generator) -> np.ndarray:
    """Add Gaussian noise. Some of it is grey, clumped or stronger in the light, as in a camera."""
    height, width, channels = crop.shape
    is_grey = rng.random() < 0.15
    field = rng.standard_normal((height, width, 1 if is_grey else channels))
    if rng.random() < 0.15:
        field = ndimage.gaussian_filter(field, rng.uniform(0.4, 0.9), axes=(0, 1))
        field *= 0.6 / field.std()
    if rng.random() < 0.15:
        field = field * np.sqrt(crop / 255 + 0.05)
    return np.rint(crop + rng.uniform(3, 60) * field).clip(0, 255).astype(np.uint8)


@_corruption("noisy", fine=True)
def noise_then_jpeg(crop: np.ndarray, rng: Generator) -> np.ndarray:
    """Add noise, and save the result as a JPEG of ordinary quality."""
    noisy = noise(crop, rng)
    quality = int(rng.uniform(70, 96))
    return recompress_array(noisy, quality=quality, subsampling=int(rng.choice([0, 2, 2])))


@_corruption("noisy with speckles", fine=True)
def speckles(crop: np.ndarray, rng: Generator) -> np.ndarray:
    """Turn some pixels black or white. Half of the results are then saved as JPEG."""
    height, width, channels = crop.shape
    draws = rng.random((height, width, rng.choice([1, channels])))
    speckled = speckle(crop, draws, rng.uniform(0.005, 0.12)).astype(np.uint8)
    if rng.random() < 0.5:
        return recompress_array(speckled, quality=int(rng.uniform(80, 96)), subsampling=2)
    return speckled


@_corruption("heavy JPEG blocks", fine=True)
def jpeg(crop: np.ndarray, rng: Generator) -> np.ndarray:
    """Save as JPEG at a quality from 4 to 40."""
    return recompress_array(crop, quality=int(4 * 10 ** rng.random()), subsampling=2)
