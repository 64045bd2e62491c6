"""Classical features of an image's texture and tones, which a network at 224 pixels cannot see.

Most are logarithms, so that a change by some factor counts alike in any image. Caches and saved
models depend on their order and exact values.
"""

from functools import lru_cache

import numpy as np
from PIL import Image
from scipy import fft, ndimage

MIN_SIDE = 16  # The features halve an image twice, and need some pixels left.
QUANTILES = (0.05, 0.5, 0.9, 1)
FLOOR = 0.1  # Differences below this many grey levels are rounding.
# The spectrum is divided into bands with these edges, in cycles per pixel, and into sectors.
BANDS = (0.015, 0.05, 0.12, 0.25, 0.5)
SECTORS = 16
RINGS = (0.04, 0.08, 0.13, 0.19, 0.26, 0.36, 0.48)  # Its finer division, without sectors


def texture(image: Image.Image) -> np.ndarray:
    """Measure sharpness, noise, direction and regular patterns, at the image's own pixels."""
    grey, chroma = _planes(image)
    parts = [
        *_detail_at_each_scale(grey, chroma),
        *(_lines(plane) for plane in (grey, grey.T)),
        _spectrum(grey),
        echoes(image),
    ]
    return np.concatenate(parts).astype(np.float32)


def sharpness(image: Image.Image) -> np.ndarray:
    """Measure the part of `texture` that still has a meaning once an image has been resized."""
    grey, chroma = _planes(image)
    parts = [*_detail_at_each_scale(grey, chroma), _spectrum(grey)]
    return np.concatenate(parts).astype(np.float32)


def tones(image: Image.Image) -> np.ndarray:
    """Measure exposure, clipping, colour, and how well the channels' edges agree."""
    values = np.array([np.asarray(band) for band in image.split()], np.float32)
    grey, chroma = values.mean(0), values.max(0) - values.min(0)
    shares = np.array(image.histogram()).reshape(3, 256) / grey.size
    levels = _quantiles(grey[::2, ::2], (0.001, 0.05, 0.5, 0.95, 0.999))
    edges = np.diff(values, axis=1)[:, :, 1:] + np.diff(values, axis=2)[:, 1:]
    parts = [
        levels / 64,
        np.log([*(levels + 4), levels[-1] - levels[0] + 4, grey.std() + 1]),
        np.log(_quantiles(chroma[::2, ::2], (0.05, 0.5, 0.95)) + 4),
        np.log(values.mean((1, 2)) + 8) - np.log(grey.mean() + 8),
        np.log(values.std((1, 2)) + 2) - np.log(grey.std() + 2),
        np.log(np.array([shares[:, :3].sum(), shares[:, -3:].sum(), shares[:, 3:-3].max()]) + 0.01),
        [-(shares * np.log(shares + 1e-9)).sum() / 3],
        np.log(abs(edges[::2] - edges[1]).mean((1, 2)) + FLOOR) - np.log(abs(edges).mean() + FLOOR),
    ]
    return np.concatenate(parts).astype(np.float32)


def echoes(image: Image.Image) -> np.ndarray:
    """Measure which directions have lost their detail, and whether the image repeats itself.

    Both are signs of a shaken camera or of a double image.
    """
    plane = np.asarray(image.convert("L"), np.float32)
    # Take the middle, at a size that transforms quickly.
    height, width = (2 * fft.prev_fast_len(length // 2, True) for length in plane.shape)
    plane = _middle(plane, height, width)
    window, cells, near, far = _grids(height, width)
    power = np.log(abs(fft.rfft2((plane - plane.mean()) * window, norm="ortho")) + 0.5)
    # Compare each sector's mean power with that of the other sectors in its band.
    count = (len(BANDS) + 1) * SECTORS
    table = np.bincount(cells, power.ravel(), count) / np.bincount(cells, None, count).clip(1)
    table = table.reshape(-1, SECTORS)[1:-1]
    table -= np.median(table, 1, keepdims=True)
    table = np.vstack([table, table[1:] - table[0]])
    anisotropy = 2 * abs(table @ np.exp(2j * np.pi * np.arange(SECTORS) / SECTORS)) / SECTORS
    # A shifted copy or a streak leaves a peak in the cepstrum, at its own length.
    cepstrum = fft.irfft2(power) * np.sqrt(plane.size)
    peaks = [side for lags in (cepstrum[near], cepstrum[far]) for side in (-lags.min(), lags.max())]
    # The autocorrelation of the whitened fine detail shows repeats at longer shifts.
    detail = plane - ndimage.uniform_filter(plane, 5)
    strokes = abs(fft.rfft2(np.tanh(detail / 8)))
    flat = strokes / ndimage.uniform_filter(strokes, 15, mode=("wrap", "mirror")).clip(1e-3)
    autocorrelation = fft.irfft2(np.square(flat))
    best = np.partition(autocorrelation[far], -20)[-20:] / (autocorrelation[0, 0] + 1e-9)
    squares = np.square(detail)
    parts = [
        *(table.min(1), table.max(1), anisotropy),
        np.log1p(np.clip(peaks, 0, None)),
        np.log(np.clip([best.max(), best.mean()], 0, None) + 0.01),
        [(squares * detail).mean() / (squares.mean() + 1) ** 1.5],
    ]
    return np.concatenate(parts).astype(np.float32)


@lru_cache(32)
def _grids(height: int, width: int) -> tuple[np.ndarray, ...]:
    """Return a flat-topped window, each frequency's cell, and masks of the short and long lags."""
    rises = (np.minimum(np.arange(n), np.arange(n)[::-1]) * 8 / n for n in (height, width))
    down, across = (np.sin(rise.clip(max=1) * np.pi / 2) ** 2 for rise in rises)
    y, x = fft.fftfreq(height)[:, None], fft.rfftfreq(width)
    sectors = ((np.arctan2(y, x) / np.pi + 0.5) * SECTORS + 0.5).astype(int) % SECTORS
    cells = np.digitize(np.hypot(y, x), BANDS) * SECTORS + sectors
    lag, side = np.hypot(y * height, fft.fftfreq(width) * width), max(height, width)
    window = np.outer(down, across).astype(np.float32)
    return window, cells.ravel(), (lag > 2.5) & (lag < side / 8 + 3), lag >= side / 16 + 2


@lru_cache(32)
def _rings(height: int, width: int) -> tuple[np.ndarray, ...]:
    """Return a Hann window, each frequency's ring, the rings' sizes, and the outer rings' mask."""
    window = np.outer(np.hanning(height), np.hanning(width)).astype(np.float32)
    radius = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width))
    ring = np.digitize(radius, RINGS).ravel()
    return window, ring, np.bincount(ring), radius > RINGS[0]


def _planes(image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return the image in grey, and the difference between its two planes of colour."""
    grey, blue, red = (np.asarray(band, np.float32) for band in image.convert("YCbCr").split())
    return grey, blue - red


def _quantiles(values: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """Return what `np.quantile` does, which on so few values takes ten times as long."""
    ordered = np.sort(values, axis=None)
    return np.interp(np.multiply(shares, len(ordered) - 1), np.arange(len(ordered)), ordered)


def _middle(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    top, left = (plane.shape[0] - height) // 2, (plane.shape[1] - width) // 2
    return plane[top : top + height, left : left + width]


def _halved(plane: np.ndarray) -> np.ndarray:
    rows = plane[:-1:2] + plane[1::2]
    return (rows[:, :-1:2] + rows[:, 1::2]) / 4


def _detail_at_each_scale(grey: np.ndarray, chroma: np.ndarray) -> list[np.ndarray]:
    half = _halved(grey)
    return [
        *(_detail(plane) for plane in (grey, half, _halved(half), _halved(chroma))),
        *(_directions(plane) for plane in (grey, half)),
    ]


def _detail(plane: np.ndarray) -> np.ndarray:
    """Measure the Laplacian, from the calmest cell to the busiest, and the weight of its tails."""
    around = plane[:-2, 1:-1] + plane[2:, 1:-1] + plane[1:-1, :-2] + plane[1:-1, 2:]
    detail = abs(around / 4 - plane[1:-1, 1:-1])
    side = max(1, min(detail.shape) // 12)
    down, across = (length // side for length in detail.shape)
    bands = detail[: down * side, : across * side].reshape(down, side, -1).sum(1)
    cells = bands.reshape(down, across, side).sum(2) / side**2
    squares = np.square(detail)
    moments = detail.mean(), squares.mean() ** 0.5, np.square(squares).mean() ** 0.25
    sizes = np.log(np.array([*_quantiles(cells, QUANTILES), *moments]) + FLOOR)
    return np.append(sizes, np.log((cells < FLOOR).mean() + 0.02))


def _directions(plane: np.ndarray) -> np.ndarray:
    """Compare the second differences along the two axes and the two diagonals."""
    centre = 2 * plane[1:-1, 1:-1]
    pairs = (
        (plane[:-2, 1:-1], plane[2:, 1:-1]),
        (plane[1:-1, :-2], plane[1:-1, 2:]),
        (plane[:-2, :-2], plane[2:, 2:]),
        (plane[:-2, 2:], plane[2:, :-2]),
    )
    sizes = np.log([abs(one + other - centre).mean() + FLOOR for one, other in pairs])
    sizes -= sizes.mean()
    axes, diagonals = sizes[0] - sizes[1], sizes[2] - sizes[3]
    return np.array([axes, abs(axes), abs(diagonals), sizes[:2].sum(), sizes.min(), sizes.max()])


def _lines(plane: np.ndarray) -> np.ndarray:
    """Measure rows that stand out: flat ones, seams, JPEG's grid of 8, and any other period."""
    steps = abs(np.diff(plane, axis=0))
    mean_steps = steps.mean(1)
    profile = np.log(mean_steps + FLOOR)
    excess = profile - ndimage.median_filter(profile, 9, mode="mirror")
    periods = abs(fft.rfft(excess)) / len(excess)
    sizes = [excess.max(), abs(excess).mean(), periods.max(), (mean_steps < FLOOR).mean()]
    return np.array(
        [
            *np.log(np.array(sizes) + 0.02),
            excess[7::8].mean() - excess.mean(),
            np.log(np.count_nonzero(steps == 0) / steps.size + 0.02),
            np.ptp(profile),
        ]
    )


def _spectrum(plane: np.ndarray) -> np.ndarray:
    """Return the centred log power in eight rings, and how far peaks rise above their ground."""
    height, width = (min(length, 256) // 2 * 2 for length in plane.shape)
    middle = _middle(plane, height, width)
    window, ring, counts, is_outer = _rings(height, width)
    power = np.log(abs(fft.rfft2((middle - middle.mean()) * window, norm="ortho")) + FLOOR)
    rings = np.bincount(ring, power.ravel()) / counts
    peaks = (power - ndimage.uniform_filter(power, 9, mode=("wrap", "mirror")))[is_outer]
    return np.array([*(rings - rings.mean()), peaks.max(), 10 * peaks.std()])
