"""Any number of 28×28 digits, without a download."""

from pathlib import Path

import numpy as np
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

from rkm.experiments.contamination import contaminate

BLOCK = 6000


def enlarged_digits() -> np.ndarray:
    """Return scikit-learn's 1,797 digits at MNIST's size, for machines without mlxtend."""
    large = zoom(load_digits().images * (255 / 16), (1, 2.5, 2.5), order=1)
    return np.pad(large, ((0, 0), (4, 4), (4, 4))).round().astype(np.uint8)[..., None]


def dirty_set(digits: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw digits, shift each by up to two pixels, dim it by up to a fifth, and noise 20%."""
    rng = np.random.default_rng(seed)
    picked = digits[rng.integers(len(digits), size=count)]
    shifts, gains = rng.integers(-2, 3, (count, 2)), rng.uniform(0.8, 1, (count, 1, 1, 1))
    moved = np.array([np.roll(*pair, (0, 1)) for pair in zip(picked, shifts, strict=True)])
    return contaminate((moved * gains).astype(np.uint8), "noise", 0.2, rng)


def write_dirty_set(path: Path, digits: np.ndarray, count: int) -> np.ndarray:
    """Store such a set as .npy, block by block, and return its mask."""
    images = np.lib.format.open_memmap(path, "w+", np.uint8, (count, *digits.shape[1:]))
    mask = np.empty(count, bool)
    for start in range(0, count, BLOCK):
        rows = slice(start, start + BLOCK)
        images[rows], mask[rows] = dirty_set(digits, len(mask[rows]), start)
    images.flush()
    return mask
