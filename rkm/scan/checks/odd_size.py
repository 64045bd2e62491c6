"""Images far smaller than the set's, or of a far different shape. Upright and flat count alike."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rkm.scan.checks.base import CheckResult, Features, FitData

REASONS = np.array(
    ["far smaller than the rest", "far narrower than the rest", "far squarer than the rest"], object
)
# From the median to the cut: at least these factors, in the side and in the ratio of the sides,
FACTORS = 4.0, 2.5, 2.5
STEPS = 3  # and these many steps from the median to the quartile, so that a mixed set has room.


@dataclass(frozen=True)
class OddSize:
    MIN_IMAGES: ClassVar[int] = 5
    NEEDS: ClassVar[str] = ""

    medians: np.ndarray  # for each reason
    gaps: np.ndarray

    @classmethod
    def fit(cls, study: FitData) -> Self:
        medians, upper = np.quantile(_measures(study.features.sizes), (0.5, 0.75), axis=0)
        return cls(medians, np.maximum(np.log(FACTORS), STEPS * (upper - medians)))

    def judge(self, features: Features) -> CheckResult:
        scores = (_measures(features.sizes) - self.medians) / self.gaps
        return CheckResult(scores.max(1) + 0.0, REASONS[scores.argmax(1)])  # never minus zero


def _measures(sizes: np.ndarray) -> np.ndarray:
    width, height = np.log(sizes).T
    return np.column_stack([-(width + height) / 2, abs(width - height), -abs(width - height)])
