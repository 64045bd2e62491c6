"""What is known of the training images before any model: their copies, and a person's word."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rkm.numerics.robust import OUTLIER_WEIGHT, best_of
from rkm.utils.errors import RKMError


@dataclass(frozen=True)
class WeightOverrides:
    keepers: np.ndarray  # for each image, the best of its group of copies
    signs: np.ndarray  # of a person's decisions: 1 to keep, -1 to reject, 0 for none

    @classmethod
    def of(cls, keepers: np.ndarray, signs: np.ndarray, needed: int) -> Self:
        """Copies count as different where fewer than `needed` images would be left otherwise."""
        check_enough_left(signs < 0, needed)
        standing = cls(keepers, signs)
        if standing.counted().sum() >= needed:
            return standing
        return cls(np.arange(len(keepers)), signs)

    def counted(self) -> np.ndarray:
        """Whether each image counts, until a model says otherwise."""
        return self.applied(np.ones(len(self.signs))) == 1

    def applied(self, weights: np.ndarray) -> np.ndarray:
        """A person's word outranks these weights. Of a group, one image keeps its weight: the best
        that is not weighed out, unless a person has kept others."""
        weights = np.select([self.signs > 0, self.signs < 0], [1, OUTLIER_WEIGHT], weights)
        rows = np.arange(len(weights))
        chosen = best_of(
            self.keepers, [-self.signs, weights <= OUTLIER_WEIGHT, self.keepers != rows]
        )
        return np.where((chosen == rows) | (self.signs > 0), weights, OUTLIER_WEIGHT)


def check_enough_left(rejected: np.ndarray, needed: int) -> None:
    """Refuse decisions that leave fewer than `needed` images to train on."""
    left = np.count_nonzero(~rejected)
    if left < needed:
        raise RKMError(
            f"Too few to learn from: the decisions reject all but {left} images. "
            f"Keep at least {needed}."
        )
