"""From outlier scores to sample weights."""

import numpy as np
from scipy.stats import chi2

OUTLIER_WEIGHT = 1e-4  # eq. 9; D must stay positive


def hard_weights(distances: np.ndarray, dimensions: int, alpha: float) -> np.ndarray:
    """Eq. 9: weight 1 up to the χ² quantile `alpha` of the squared distances, and 1e-4 past it."""
    return step(distances, chi2.ppf(alpha, dimensions))


def step(scores: np.ndarray, cut: float) -> np.ndarray:
    return np.where(scores <= cut, 1.0, OUTLIER_WEIGHT)
