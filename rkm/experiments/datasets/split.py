"""What every data set gives, and which rows of the sets with factors count as clean."""

import hashlib
from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """uint8 images, (N, H, W, C). All are in random order, so any prefix is a fair sample.

    In a set with factors, `train` and `test` both hold the whole grid of clean images, and only
    those that a run does not draw for training are held out.
    """

    train: np.ndarray
    test: np.ndarray
    factors: np.ndarray | None = None  # (len(test), K): each test image's place in the grid
    outliers: np.ndarray | None = None  # a pool to contaminate `train` from
    train_rows: np.ndarray | None = None  # of a user's own set: where `train` lies in it


def fixed_order(count: int, stream: int = 0) -> np.ndarray:
    """A permutation that, from the legacy generator, is the same in every NumPy release."""
    return np.random.RandomState(stream).permutation(count)


def shuffled(images: np.ndarray, stream: int = 0) -> np.ndarray:
    return np.ascontiguousarray(images[fixed_order(len(images), stream)])


def unseen(test: np.ndarray, *trained_on: np.ndarray) -> np.ndarray:
    """Whether each test image is absent from all of these sets, so that its error is held out."""
    seen = {hashlib.sha256(image.tobytes()).digest() for part in trained_on for image in part}
    return np.array([hashlib.sha256(image.tobytes()).digest() not in seen for image in test])


def from_grid(clean: np.ndarray, sizes: tuple[int, ...], outliers: np.ndarray) -> Split:
    """`clean` runs through a grid of `sizes`, the last factor fastest."""
    order = fixed_order(len(clean), stream=1)
    factors = np.column_stack(np.unravel_index(order, sizes))
    return Split(shuffled(clean), clean[order], factors, shuffled(outliers, stream=2))


POOL_SIZE = 1000  # outliers; as many as 3DShapes' grid has


class Protocol(NamedTuple):
    """Rows of a file that runs through every combination of its factors, the last fastest."""

    sizes: tuple[int, ...]  # of the file's factors
    grid: tuple[int, ...]  # of the factors that vary among clean images
    clean: np.ndarray
    outliers: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([self.clean, self.outliers])


def dsprites(sizes: tuple[int, ...] = (3, 6, 40, 32, 32)) -> Protocol:
    """The smallest ellipse at 0°, against any larger square or heart at any other angle.

    The factors are shape (square, ellipse, heart), scale, angle, x and y.
    """
    rows = np.arange(np.prod(sizes)).reshape(sizes)
    others = rows[[0, 2], 1:, 1:-1].ravel()  # the last angle is a full turn
    pool = others[fixed_order(len(others))[:POOL_SIZE]]
    return Protocol(sizes, sizes[3:], rows[1, 0, 0].ravel(), np.sort(pool))


def shapes3d(sizes: tuple[int, ...] = (10, 10, 10, 8, 4, 15)) -> Protocol:
    """The smallest cube seen from 0°, against the largest cylinder seen from 30°.

    The factors are the hues of floor, wall and object, scale, shape (cube, cylinder, …) and angle
    (from −30° to 30°).
    """
    rows = np.arange(np.prod(sizes)).reshape(sizes)
    clean, outliers = rows[..., 0, 0, sizes[-1] // 2], rows[..., -1, 1, -1]
    return Protocol(sizes, sizes[:3], clean.ravel(), outliers.ravel())
