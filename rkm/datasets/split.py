"""What every data set gives."""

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
