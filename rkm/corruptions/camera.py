"""The noise of a digital camera, from its sensor to the image that it is about to code.

Each call draws another camera. Shot and read noise arise in linear light on a Bayer mosaic, and go
through demosaicing, white balance, a colour matrix and a tone curve, and then
through noise reduction, sharpening and perhaps shrinking. Only the noise takes this path, with the
tone curve replaced by its slope, so that the mean of many noisy images is the clean one.
"""

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from rkm.corruptions.operations import blend

# The rows give JPEG's luma and its two chroma channels from red, green and blue.
TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], "f")
FROM_YCC = np.linalg.inv(TO_YCC)


def camera_noise(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Return noise with a root mean square of 1 for RGB pixels in [0, 1], of shape (H, W, 3)."""
    height, width, _ = pixels.shape
    scale = rng.uniform(1, 2) if rng.random() < 0.2 else 1
    at_sensor = _resized(pixels, round(scale * height), round(scale * width))
    noise = _processed(_developed(at_sensor, rng), at_sensor, rng)
    noise = _resized(noise, height, width)
    return noise / np.sqrt(np.square(noise).mean())


def demosaiced(mosaic: np.ndarray, sampled: np.ndarray, sharing: float) -> np.ndarray:
    """Interpolate a mosaic, (H, W), whose pixels have the colours marked in `sampled`, (H, W, 3).

    With a `sharing` of 0 this is bilinear. With 1, every colour takes its fine detail from the
    pixel's own sample, as in the methods that interpolate differences between colours.
    """
    bilinear = _tent(mosaic[..., None] * sampled) / _tent(sampled)
    smooth = _tent(bilinear)
    detail = mosaic - (smooth * sampled).sum(2)
    return blend(bilinear, smooth + detail[..., None], sharing)


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(low * (high / low) ** rng.random())


def blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian blur to each channel."""
    return ndimage.gaussian_filter(pixels, sigma, axes=(0, 1), truncate=3)


def _developed(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the sensor's noise as the tone curve leaves it, in RGB."""
    gamma, toe = rng.uniform(1.8, 2.6), log_uniform(0.03, 0.4, rng)
    light = (pixels + toe) ** gamma - toe**gamma
    shoulder = 1 - rng.uniform(0.3, 0.95) * pixels**3
    slope = (pixels + toe) ** (1 - gamma) * shoulder

    gains = np.array([rng.uniform(1.2, 2.6), 1, rng.uniform(1.2, 2.8)], "f")
    crosstalk = rng.uniform(0, 0.25, (3, 3)).astype("f") + np.eye(3, dtype="f")
    crosstalk /= crosstalk.sum(1, keepdims=True)
    variance = light @ crosstalk.T * gains + log_uniform(0.002, 0.2, rng) * gains**2

    rows, columns = (np.arange(side) + rng.integers(2) for side in pixels.shape[:2])
    sampled = np.eye(3, dtype="f")[rows[:, None] % 2 + columns % 2]
    draws = rng.standard_normal(pixels.shape[:2], "f")
    mosaic = draws * np.sqrt((variance * sampled).sum(2).clip(0))
    sharing = rng.choice([0, rng.random(), 1], p=[0.15, 0.35, 0.5]).item()
    return demosaiced(mosaic, sampled, sharing) @ np.linalg.inv(crosstalk).T * slope


def _processed(noise: np.ndarray, pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Return what noise reduction and sharpening leave of the noise."""
    luma, chroma = np.split(noise @ TO_YCC.T, [1], 2)
    if rng.random() < 0.8:
        reduced = blend(luma, blurred(luma, log_uniform(0.5, 2, rng)), rng.uniform(0.3, 1))
        # Noise reduction spares the edges, so more noise is left along them.
        edges = blurred(abs(pixels - _tent(pixels)).mean(2, keepdims=True), 1.5)
        luma = blend(reduced, luma, edges / (edges + log_uniform(0.005, 0.2, rng)))
    if rng.random() < 0.25:  # Thresholding removes weak noise, and leaves lone specks.
        luma = luma * abs(luma) ** rng.uniform(0, 0.7)
    if rng.random() < 0.6:
        luma = blend(luma, blurred(luma, rng.uniform(0.7, 2)), -rng.uniform(0.2, 1.5))
    if rng.random() < 0.85:
        reduced = blend(chroma, blurred(chroma, log_uniform(1, 5, rng)), rng.uniform(0.85, 1))
        chroma = reduced * (log_uniform(0.25, 1.1, rng) * luma.std() / reduced.std())
    return np.concatenate([luma, chroma], 2) @ FROM_YCC.T


def _tent(pixels: np.ndarray) -> np.ndarray:
    """Average each pixel with its eight neighbours, by the weights of bilinear interpolation."""
    for axis in (0, 1):
        pixels = ndimage.convolve1d(pixels, [0.25, 0.5, 0.25], axis, mode="mirror")
    return pixels


def _resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    planes = (Image.fromarray(plane.astype("f")) for plane in np.moveaxis(pixels, 2, 0))
    resized = (plane.resize((width, height), Image.Resampling.BILINEAR) for plane in planes)
    return np.dstack([np.asarray(plane) for plane in resized])
