"""`Split`, which every loader returns, and the clean rows of the sets with known factors."""

import hashlib
from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """A data set's images, as uint8 of shape (N, H, W, C).

    They are in random order, so any prefix is a fair sample.

    In a set with factors, `train` and `test` both hold the whole grid of clean images, and only
    those that a run does not draw for training are held out.
    """

    train: np.ndarray
    test: np.ndarray
    factors: np.ndarray | None = None  # (len(test), K): each test image's place in the grid
    outliers: np.ndarray | None = None  # a pool to contaminate `train` from
    train_rows: np.ndarray | None = None  # the rows of a user's own set that make up `train`
    test_rows: np.ndarray | None = None  # likewise for `test`, or the rows of their test set


def fixed_order(count: int, stream: int = 0) -> np.ndarray:
    """Return a permutation. The legacy generator gives the same one in every NumPy release."""
    return np.random.RandomState(stream).permutation(count)


def shuffled(images: np.ndarray, stream: int = 0) -> np.ndarray:
    return np.ascontiguousarray(images[fixed_order(len(images), stream)])


def unseen(test: np.ndarray, *trained_on: np.ndarray) -> np.ndarray:
    """Return whether each test image is absent from all these sets, and so truly held out."""
    seen = {hashlib.sha256(image.tobytes()).digest() for part in trained_on for image in part}
    return np.array([hashlib.sha256(image.tobytes()).digest() not in seen for image in test])


def from_grid(clean: np.ndarray, sizes: tuple[int, ...], outliers: np.ndarray) -> Split:
    """Split a set with factors. `clean` runs through a grid of `sizes`, the last one fastest."""
    order = fixed_order(len(clean), stream=1)
    factors = np.column_stack(np.unravel_index(order, sizes))
    return Split(shuffled(clean), clean[order], factors, shuffled(outliers, stream=2))


POOL_SIZE = 1000  # dSprites is given as many outliers as the grid of 3DShapes has.


class Protocol(NamedTuple):
    """The rows of a file with factors that count as clean, and those that count as outliers.

    The file runs through every combination of its factors, the last one fastest.
    """

    sizes: tuple[int, ...]  # how many values each of the file's factors has
    grid: tuple[int, ...]  # the sizes of those factors that vary among the clean images
    clean: np.ndarray
    outliers: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([self.clean, self.outliers])


def dsprites(sizes: tuple[int, ...] = (3, 6, 40, 32, 32)) -> Protocol:
    """Set the smallest ellipse at 0° against any larger square or heart at any other angle.

    The factors are shape (square, ellipse, heart), scale, angle, x and y.
    """
    rows = np.arange(np.prod(sizes)).reshape(sizes)
    others = rows[[0, 2], 1:, 1:-1].ravel()  # The last angle is a full turn.
    pool = others[fixed_order(len(others))[:POOL_SIZE]]
    return Protocol(sizes, sizes[3:], rows[1, 0, 0].ravel(), np.sort(pool))


def shapes3d(sizes: tuple[int, ...] = (10, 10, 10, 8, 4, 15)) -> Protocol:
    """Set the smallest cube seen from 0° against the largest cylinder seen from 30°.

    The factors are the hues of floor, wall and object, scale, shape (cube, cylinder, …) and angle
    (from −30° to 30°).
    """
    rows = np.arange(np.prod(sizes)).reshape(sizes)
    clean, outliers = rows[..., 0, 0, sizes[-1] // 2], rows[..., -1, 1, -1]
    return Protocol(sizes, sizes[:3], clean.ravel(), outliers.ravel())
