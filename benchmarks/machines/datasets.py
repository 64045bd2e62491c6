"""The data of the tasks, each as a training and a test part."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from rkm.experiments.datasets import published

FASHION_FILES = [
    f"{part}-{content}-ubyte.gz"
    for part in ("train", "t10k")
    for content in ("images-idx3", "labels-idx1")
]


class Part(NamedTuple):
    X: np.ndarray
    y: np.ndarray

    def take(self, index: np.ndarray | slice) -> "Part":
        return Part(self.X[index], self.y[index])


Split = tuple[Part, Part]


def _split(X: np.ndarray, y: np.ndarray, classes: bool, standardise: bool) -> Split:
    train, test, *targets = train_test_split(
        X, y, test_size=0.3, random_state=0, stratify=y if classes else None
    )
    if standardise:
        train, test = map(StandardScaler().fit(train).transform, (train, test))
    return Part(train, targets[0]), Part(test, targets[1])


def diabetes() -> Split:
    X, y = datasets.load_diabetes(return_X_y=True)
    return _split(X, y, classes=False, standardise=True)


def corrupted_diabetes() -> Split:
    train, test = diabetes()
    train.y[::10] += 500
    return train, test


def breast_cancer() -> Split:
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return _split(X, y, classes=True, standardise=True)


def digits() -> Split:
    X, y = datasets.load_digits(return_X_y=True)
    return _split(X / 16, y, classes=True, standardise=False)


def few_digits() -> Split:
    train, test = digits()
    return train.take(slice(300)), test


def halves(images: np.ndarray) -> list[np.ndarray]:
    """Return the left and the right four pixel columns of digits."""
    return [half.reshape(len(images), 32) for half in np.split(images.reshape(-1, 8, 8), 2, 2)]


def _fit_400(X: np.ndarray, y: np.ndarray) -> Split:
    return Part(X[:400], y[:400]), Part(X[400:], y[400:])


def circles() -> Split:
    return _fit_400(*datasets.make_circles(1000, factor=0.4, noise=0.05, random_state=0))


def moons() -> Split:
    return _fit_400(*datasets.make_moons(1000, noise=0.05, random_state=0))


def mackey_glass() -> Split:
    """X is the series and y its time: 1,000 steps to fit and the 100 that follow."""
    delay, values = 170, [1.2] * 171  # in Euler steps of 0.1
    while len(values) < delay + 16_000:
        now, then = values[-1], values[-1 - delay]
        values.append(now + 0.1 * (0.2 * then / (1 + then**10) - 0.1 * now))
    series = Part(np.array(values[delay::10]), np.arange(1600))
    return series.take(slice(500, 1500)), series.take(slice(1500, None))


def fashion(folder: Path, n_train: int, n_test: int) -> Split:
    """Return the first images of each part of Fashion-MNIST, scaled to [0, 1]."""

    def read(images: str, labels: str, count: int) -> Part:
        X = published.read_idx_images(folder / images)[:count].reshape(count, 784)
        return Part(X / 255, published.read_idx_labels(folder / labels)[:count])

    train_images, train_labels, test_images, test_labels = FASHION_FILES
    return read(train_images, train_labels, n_train), read(test_images, test_labels, n_test)
