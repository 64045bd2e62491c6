"""Outlier scores and sample weights from latent codes. Works on plain arrays, for any model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from rkm.mcd import fast_mcd_distances, multistart_mcd_distances

OUTLIER_WEIGHT = 1e-4  # eq. 9; D must stay positive

# (codes, reconstruction errors, support fraction, seed) to squared distances (eq. 10)
SCHEMES: dict[str, Callable[[np.ndarray, np.ndarray, float, int], np.ndarray]] = {
    "multistart": lambda codes, errors, support, _: multistart_mcd_distances(
        codes, support, errors
    ),
    "paper": lambda codes, _, support, seed: fast_mcd_distances(codes, support, seed),
}


@dataclass(frozen=True)
class Weighting:
    scheme: str
    alpha: float
    support_fraction: float

    def weigh(
        self, codes: np.ndarray, errors: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's weight (eq. 9) and score; a higher score is more outlying.

        `codes` must be projections (eq. 8). The eigenvectors of eq. 6 are those times the
        weights, which would put a rejected sample at the centre and readmit it in the next round.
        """
        scores = SCHEMES[self.scheme](codes, errors, self.support_fraction, seed)
        return hard_weights(scores, codes.shape[1], self.alpha), scores


def hard_weights(distances: np.ndarray, dimensions: int, alpha: float) -> np.ndarray:
    """Eq. 9: weight 1 up to the χ² quantile `alpha` of the squared distances, and 1e-4 past it."""
    return np.where(distances <= chi2.ppf(alpha, dimensions), 1.0, OUTLIER_WEIGHT)
