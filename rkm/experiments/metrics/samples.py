"""Samples against test images: the Fréchet distance, and precision and recall."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from rkm.experiments.metrics.frechet import Moments, frechet_distance

NEIGHBOURS = 3  # the paper's; more widen the balls, and raise both measures
MAX_POINTS = 5000  # the cost grows with the square
CHUNK = 1000
ROUNDING = 1e-10  # of a squared distance, relative to the squared lengths


class Manifold(NamedTuple):
    """A union of balls, each from a point out to its third nearest neighbour."""

    points: np.ndarray
    squared_radii: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Manifold":
        """From the first MAX_POINTS rows, which must be in random order."""
        points = features[:MAX_POINTS]
        rank = min(NEIGHBOURS, len(points) - 1)  # rank 0 is the point itself
        chunks = _squared_distances(points, points)
        return cls(points, np.concatenate([np.partition(d, rank)[:, rank].copy() for d in chunks]))

    def share_inside(self, points: np.ndarray) -> float:
        slack = ROUNDING * np.square(self.points, dtype=float).sum(1)  # lets a copy count as inside
        chunks = _squared_distances(points, self.points)
        inside = [(d <= self.squared_radii + slack).any(1) for d in chunks]
        return float(np.concatenate(inside).mean())


def precision_and_recall(real: Manifold, generated: Manifold) -> tuple[float, float]:
    """The share of the samples that look real, and of the real images that the samples cover."""
    return real.share_inside(generated.points), generated.share_inside(real.points)


def _squared_distances(rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
    columns = columns.astype(float)
    lengths = np.square(columns).sum(1)
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK].astype(float)
        yield (np.square(chunk).sum(1)[:, None] + lengths - 2 * (chunk @ columns.T)).clip(min=0)


class Reference(NamedTuple):
    """The test images' features."""

    moments: Moments
    manifold: Manifold
    enough: bool  # whether the images can stand for their distribution

    @classmethod
    def of(cls, features: np.ndarray, complete: bool = False) -> Self:
        """A `complete` set is the whole distribution, so its moments are exact at any size."""
        enough = complete or spans(np.unique(features, axis=0))
        return cls(Moments.of(features), Manifold.of(features), enough)


def spans(features: np.ndarray) -> bool:
    """Whether there are more rows than dimensions, without which the covariance lacks rank."""
    return len(features) > features.shape[1]


def compare(reference: Reference, features: np.ndarray) -> dict[str, float | None]:
    """The Fréchet distance, precision and recall of the samples with these features.

    The distance needs enough of both sets. Precision counts within balls around the test images
    and recall within balls around the samples, and the balls of a small set are too wide.
    """
    enough_samples = spans(features)
    precision, recall = precision_and_recall(reference.manifold, Manifold.of(features))
    distance = None
    if reference.enough and enough_samples:
        distance = frechet_distance(reference.moments, Moments.of(features))
    return {
        "distance": distance,
        "precision": precision if reference.enough else None,
        "recall": recall if enough_samples else None,
    }
