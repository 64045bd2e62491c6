"""Finding the images that resemble some examples, if the examples have features in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rkm.numerics.logistic import Examples, Model, averaged
from rkm.numerics.similarity import Views, evenly

# A model that uses the features comes in three forms, with these shares of subject and texture.
MIXTURES = np.array([[1, 0], [0, 1], [0.5, 0.5]])
NO_ERRORS = 1e-6  # This error rate only keeps the logarithms finite.


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen with those of `rkm.numerics.feedback`."""

    # Up to this many examples are set against as many counterexamples, and against `n_background`
    # of the images that are scored. More take time.
    max_examples: int = 200
    n_background: int = 400
    # With a higher prior deviation, the coefficients take more examples, and are fitted better.
    deviation: float = 2
    # A suspect's features are this many times as common among the examples as in the set. More
    # names fewer images, and more surely. Features that much of the set has cannot reach the upper
    # bound, so the threshold falls to this share of the examples' own median.
    ratio_range: tuple[float, float] = (1.3, 3.5)
    share_of_median: float = 0.25


SETTINGS = Settings()


class Resemblance(NamedTuple):
    """How much some images are like some examples."""

    rows: np.ndarray
    scores: np.ndarray  # for each of `rows`, from 0 to 2, and above 1 for a suspect
    examples: np.ndarray
    weights: np.ndarray  # on the columns of the views, for what the examples have in common

    def suspects(self, views: Views, among: Sequence[int] | None = None) -> dict[int, int]:
        """Return the example that each suspect is most like."""
        rows = self.rows[self.scores > 1]
        if among is not None:
            rows = np.intersect1d(rows, np.array(among, int))
        nearest = views.nearest_of(rows, self.examples, self.weights)[0]
        return dict(zip(rows.tolist(), nearest.tolist(), strict=True))


def resemblance(
    views: Views,
    examples: np.ndarray,
    counterexamples: np.ndarray,
    rows: np.ndarray,
    mixtures: np.ndarray = MIXTURES,
    odds: float = 1,
) -> Resemblance:
    """Score `rows` by the features that set the examples apart from them and the counterexamples.

    A logistic regression that tells the examples from the others gives the ratio of their
    densities. `odds` are those, beforehand, that the examples have any features in common.
    """
    examples = sample(examples, SETTINGS.max_examples)
    background = evenly(rows[views.known[rows]], SETTINGS.n_background)
    training_rows = np.r_[examples, sample(counterexamples, SETTINGS.max_examples), background]
    inputs = np.column_stack([np.ones(len(training_rows)), views.joined(training_rows)])
    is_example = np.arange(len(training_rows)) < len(examples)
    offset = np.log(len(examples) / (len(training_rows) - len(examples) + 1))

    def model(probability: float, mixture: Sequence[float]) -> Model:
        deviations = np.r_[1, SETTINGS.deviation * np.sqrt(views.by_column(*mixture))]
        return Model(probability, np.zeros(len(deviations)), deviations)

    models = [model(len(mixtures), (0, 0)), *(model(odds, each) for each in mixtures)]
    coefficients, shares = averaged(models, Examples(inputs, is_example, offset, NO_ERRORS))
    ratios = np.exp(views.project(rows, coefficients[1:])) * views.known[rows]
    mean = (ratios.sum() + 1) / (views.known[rows].sum() + 1)
    of_examples = np.exp(np.median(views.project(examples, coefficients[1:]))) / mean
    threshold = mean * np.clip(SETTINGS.share_of_median * of_examples, *SETTINGS.ratio_range)
    scores = 2 * ratios / (ratios + threshold) * (1 - shares[0])
    return Resemblance(rows, scores, examples, views.by_column(*shares[1:] @ mixtures))


def sample(rows: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` rows. The first are all taken, or a bulk decision would drown them."""
    return np.r_[rows[: count // 4], evenly(rows[count // 4 :], count - count // 4)]
