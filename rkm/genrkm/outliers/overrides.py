"""What overrides a scheme's weights: a reviewer's decisions, and duplicates among the images."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rkm.numerics.robust import OUTLIER_WEIGHT, best_of
from rkm.utils.errors import RKMError


@dataclass(frozen=True)
class WeightOverrides:
    """What is known of each training image before any model is trained."""

    representatives: np.ndarray  # the row of the best image in its group of duplicates
    decisions: np.ndarray  # 1 if a reviewer kept it, -1 if they rejected it, and otherwise 0

    @classmethod
    def of(cls, representatives: np.ndarray, decisions: np.ndarray, needed: int) -> Self:
        """Treat duplicates as different images if fewer than `needed` would be left otherwise."""
        check_enough_left(decisions < 0, needed)
        overrides = cls(representatives, decisions)
        full_weight = overrides.applied(np.ones(len(decisions))) == 1
        if full_weight.sum() >= needed:
            return overrides
        return cls(np.arange(len(representatives)), decisions)

    def applied(self, weights: np.ndarray) -> np.ndarray:
        """Apply review decisions and remove duplicates.

        Kept images get weight 1, and rejected ones OUTLIER_WEIGHT. In each group of duplicates
        only the best unflagged image keeps its weight, unless the reviewer kept others.
        """
        kept, rejected = self.decisions > 0, self.decisions < 0
        weights = np.select([kept, rejected], [1, OUTLIER_WEIGHT], weights)
        rows = np.arange(len(weights))
        preferences = [-self.decisions, weights <= OUTLIER_WEIGHT, self.representatives != rows]
        is_best = best_of(self.representatives, preferences) == rows
        return np.where(is_best | kept, weights, OUTLIER_WEIGHT)


def check_enough_left(rejected: np.ndarray, needed: int) -> None:
    """Refuse decisions that leave fewer than `needed` images to train on."""
    left = np.count_nonzero(~rejected)
    if left < needed:
        raise RKMError(
            f"Too few to learn from: the decisions reject all but {left} images. "
            f"Keep at least {needed}."
        )
