"""Crops of sound pictures, each beside a copy with damage that can be mended."""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from rkm.io.decoding import from_pixels
from rkm.scan.scales import TILE, Scales

SIDE = 48  # of a crop; larger shows more surroundings, and takes its square in time
SHRUNK, GREY = 0.25, 0.08  # the shares of crops from a large picture's overview, and turned grey


def pairs(scales: Scales, count: int, rng: Generator) -> np.ndarray:
    """uint8 (count, SIDE, SIDE, 6): spoiled, then sound."""
    whole = scales.close_up is scales.overview
    overview, close_up = _padded(scales.overview), _padded(scales.close_up)
    rows = np.empty((count, SIDE, SIDE, 6), np.uint8)
    for row in rows:
        if whole or rng.random() < SHRUNK:
            crop = _crop(overview, rng)
        else:  # within one tile, since the close-up has seams
            top, left = (TILE * rng.integers(max(1, side // TILE)) for side in close_up.shape[:2])
            crop = _crop(close_up[top : top + TILE, left : left + TILE], rng)
        if rng.random() < GREY or (crop == crop[..., :1]).all():
            crop = crop[..., 1:2]
        spoil = list(SHARES)[rng.choice(len(SHARES), p=list(SHARES.values()))]
        row[..., :3], row[..., 3:] = spoil(crop, rng), crop
    return rows


def _untouched(crop: np.ndarray, rng: Generator) -> np.ndarray:
    return crop


def _noisy(crop: np.ndarray, rng: Generator) -> np.ndarray:
    """Mostly white. Some is grey, clumped or stronger in the light, as a camera's is."""
    noise = rng.standard_normal((SIDE, SIDE, 1 if rng.random() < 0.15 else crop.shape[2]))
    if rng.random() < 0.15:
        noise = ndimage.gaussian_filter(noise, rng.uniform(0.4, 0.9), axes=(0, 1))
        noise *= 0.6 / noise.std()
    if rng.random() < 0.15:
        noise = noise * np.sqrt(crop / 255 + 0.05)
    return np.rint(crop + rng.uniform(3, 60) * noise).clip(0, 255).astype(np.uint8)


def _noisy_then_saved(crop: np.ndarray, rng: Generator) -> np.ndarray:
    return _jpeg(_noisy(crop, rng), rng.uniform(70, 96), int(rng.choice([0, 2, 2])))


def _speckled(crop: np.ndarray, rng: Generator) -> np.ndarray:
    draws = rng.random((SIDE, SIDE, rng.choice([1, crop.shape[2]]))) / rng.uniform(0.005, 0.12)
    crop = np.where(draws < 1, 255 * (draws < 0.5), crop).astype(np.uint8)
    return _jpeg(crop, rng.uniform(80, 96)) if rng.random() < 0.5 else crop


def _blocky(crop: np.ndarray, rng: Generator) -> np.ndarray:
    return _jpeg(crop, 4 * 10 ** rng.random())


# No blur: in a crop it looks like a sound photo's background, and the network learns to leave it.
SHARES = {
    _untouched: 0.16,
    _noisy: 0.3,
    _noisy_then_saved: 0.13,
    _speckled: 0.03,
    _blocky: 0.38,
}


def _padded(picture: Image.Image) -> np.ndarray:
    missing = [(0, max(0, SIDE - side)) for side in (picture.height, picture.width, SIDE)]
    return np.pad(np.asarray(picture), missing, "symmetric")


def _crop(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    top, left = (rng.integers(side - SIDE + 1) for side in pixels.shape[:2])
    return pixels[top : top + SIDE, left : left + SIDE][:, :: rng.choice([1, -1])]


def _jpeg(crop: np.ndarray, quality: float, subsampling: int = 2) -> np.ndarray:
    from_pixels(crop).save(
        file := io.BytesIO(), "JPEG", quality=int(quality), subsampling=subsampling
    )
    return np.atleast_3d(np.asarray(Image.open(file)))
