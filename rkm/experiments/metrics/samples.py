"""Comparing generated samples with test images by their features.

The measures are the Fréchet distance, the kernel distance (KID) of Bińkowski et al. (2018), and the
precision and recall of Kynkäänniemi et al. (2019).
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

NEIGHBOURS = 3  # This is the paper's. More would widen the balls, and raise both measures.
MAX_POINTS = 5000  # The cost grows with the square of this.
CHUNK = 1000
ROUNDING = 1e-10  # the error of a squared distance, relative to the squared lengths


class Moments(NamedTuple):
    """The Gaussian that is fitted to a set of features."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        features = features.astype(np.float64)
        return cls(features.mean(0), np.cov(features, rowvar=False))


def frechet_distance(first: Moments, second: Moments) -> float:
    """Return ‖μ₁ − μ₂‖² + tr Σ₁ + tr Σ₂ − 2 tr (Σ₁Σ₂)^½.

    With Σ₁ = R Rᵀ, the symmetric RᵀΣ₂R has the eigenvalues of Σ₁Σ₂, so singular covariances need
    no special care. pytorch-fid's own function fails from SciPy 1.18 on.
    """
    values, vectors = np.linalg.eigh(first.covariance)
    root = vectors * np.sqrt(values.clip(min=0))
    shared = np.sqrt(np.linalg.eigvalsh(root.T @ second.covariance @ root).clip(min=0)).sum()
    spread = np.trace(first.covariance) + np.trace(second.covariance) - 2 * shared
    return max(0.0, float(np.square(first.mean - second.mean).sum() + spread))


def kernel_mean(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean of KID's kernel (xᵀy/d + 1)³ over all pairs of a row from each."""
    second, total = second.astype(float), 0.0
    for start in range(0, len(first), CHUNK):
        base = first[start : start + CHUNK].astype(float) @ second.T / second.shape[1] + 1
        total += np.vdot(base * base, base)
    return float(total) / (len(first) * len(second))


def kernel_mean_within(rows: np.ndarray) -> float:
    """Return that mean over the pairs of two different rows, which makes it unbiased."""
    count, width = rows.shape
    with_itself = np.mean((np.square(rows, dtype=float).sum(1) / width + 1) ** 3)
    return float(count * kernel_mean(rows, rows) - with_itself) / (count - 1)


class Manifold(NamedTuple):
    """A union of balls, each from a point out to its third nearest neighbour."""

    points: np.ndarray
    squared_radii: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        """Build it from the first MAX_POINTS rows, which must be in random order."""
        points = features[:MAX_POINTS]
        rank = min(NEIGHBOURS, len(points) - 1)  # Rank 0 is the point itself.
        chunks = _squared_distances(points, points)
        return cls(points, np.concatenate([np.partition(d, rank)[:, rank].copy() for d in chunks]))

    def share_inside(self, points: np.ndarray) -> float:
        """Return the share of the points that lie within any of the balls."""
        # This lets a copy of a point count as inside, even if its ball has no radius.
        slack = ROUNDING * np.square(self.points, dtype=float).sum(1)
        chunks = _squared_distances(points, self.points)
        inside = [(d <= self.squared_radii + slack).any(1) for d in chunks]
        return float(np.concatenate(inside).mean())


def precision_and_recall(real: Manifold, generated: Manifold) -> tuple[float, float]:
    """Return the share of the samples that look real, and of the real images that they cover."""
    return real.share_inside(generated.points), generated.share_inside(real.points)


def _squared_distances(rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
    columns = columns.astype(float)
    lengths = np.square(columns).sum(1)
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK].astype(float)
        yield (np.square(chunk).sum(1)[:, None] + lengths - 2 * (chunk @ columns.T)).clip(min=0)


class Reference(NamedTuple):
    """What the samples are compared with: a summary of the test images' features."""

    moments: Moments
    manifold: Manifold
    enough: bool  # whether the images can stand for their distribution
    kernel_mean: float  # of two independent test images

    @classmethod
    def of(cls, features: np.ndarray, complete: bool = False) -> Self:
        """A `complete` set is the whole distribution, so its moments are exact at any size."""
        enough = complete or _can_have_full_rank(np.unique(features, axis=0))
        manifold = Manifold.of(features)
        points = manifold.points
        # Two draws from a whole distribution may be the same image.
        within = kernel_mean(points, points) if complete else kernel_mean_within(points)
        return cls(Moments.of(features), manifold, enough, within)


def kernel_distance(reference: Reference, features: np.ndarray) -> float:
    """Return KID: the unbiased estimate of the squared maximum mean discrepancy.

    Its expectation does not depend on the sizes of the sets, and it can fall below zero.
    """
    points = features[:MAX_POINTS]
    between = kernel_mean(points, reference.manifold.points)
    return reference.kernel_mean + kernel_mean_within(points) - 2 * between


def _can_have_full_rank(features: np.ndarray) -> bool:
    """Return whether there are more rows than dimensions, as a regular covariance needs."""
    return len(features) > features.shape[1]


def compare(reference: Reference, features: np.ndarray) -> dict[str, float | None]:
    """Return the Fréchet distance, KID, precision and recall of the samples with these features.

    A measure is None if a set that it rests on is too small. The distance rests on both sets.
    Precision counts within balls around the test images, and recall within balls around the
    samples. The balls of a small set are too wide. KID holds at any size.
    """
    enough_samples = _can_have_full_rank(features)
    precision, recall = precision_and_recall(reference.manifold, Manifold.of(features))
    distance = None
    if reference.enough and enough_samples:
        distance = frechet_distance(reference.moments, Moments.of(features))
    return {
        "distance": distance,
        "kid": kernel_distance(reference, features),
        "precision": precision if reference.enough else None,
        "recall": recall if enough_samples else None,
    }
