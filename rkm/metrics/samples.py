"""Samples against test images. A measure that too few of either would inflate is None."""

from typing import NamedTuple, Self

import numpy as np

from rkm.metrics.frechet import Moments, frechet_distance
from rkm.metrics.manifold import Manifold, precision_and_recall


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
