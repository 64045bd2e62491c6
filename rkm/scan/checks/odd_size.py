"""The check `odd_size`: images far smaller than the set's, or of a far different shape.

Portrait and landscape count as the same shape.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rkm.scan.checks.base import CheckResult, Results
from rkm.scan.scanned_set import ScannedSet

REASONS = np.array(
    ["far smaller than the rest", "far narrower than the rest", "far squarer than the rest"], object
)


@dataclass(frozen=True)
class Settings:
    """The tuned numbers. Lower values flag milder cases, and more ordinary images with them."""

    # To be flagged, an image's sides must be this many times shorter than the median image's,
    min_side_factor: float = 4.0
    # or the ratio of its sides must be off by this factor.
    min_aspect_factor: float = 2.5
    # It must also lie this many times as far from the median as the upper quartile does, so that
    # a set of mixed sizes has more room.
    quartile_steps: float = 3


SETTINGS = Settings()


@dataclass(frozen=True)
class OddSize:
    """Both arrays have an entry for each of `REASONS`."""

    MIN_IMAGES: ClassVar[int] = 5

    medians: np.ndarray
    gaps: np.ndarray  # from the median to the threshold

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        measures = _measures(scanned.distinct_features().sizes)
        medians, upper = np.quantile(measures, (0.5, 0.75), axis=0)
        factors = SETTINGS.min_side_factor, SETTINGS.min_aspect_factor, SETTINGS.min_aspect_factor
        gaps = np.maximum(np.log(factors), SETTINGS.quartile_steps * (upper - medians))
        return cls(medians, gaps)

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        scores = (_measures(scanned.features.sizes) - self.medians) / self.gaps
        worst = scores.max(1) + 0.0  # Adding zero keeps "-0.0" out of the table.
        return CheckResult(worst, REASONS[scores.argmax(1)])


def _measures(sizes: np.ndarray) -> np.ndarray:
    """Return how small, how narrow and how square each (width, height) is, as logarithms."""
    width, height = np.log(sizes).T
    return np.column_stack([-(width + height) / 2, abs(width - height), -abs(width - height)])
