"""Which rows to distrust: by their residuals in an LS-SVM, or by MCD in linear PCA."""

import numpy as np
from scipy.stats import chi2

from rkm.machines.components import Components
from rkm.numerics.mcd import multistart_mcd
from rkm.numerics.robust import OUTLIER_WEIGHT
from rkm.utils.errors import RKMError

GAUSSIAN_MAD = 1.4826
# Weights fall from 1 to the floor between these many robust deviations (Suykens et al. 2002).
TRUSTED, REJECTED = 2.5, 3.0
# Class scores near ±1 scatter little. This floor on their scale keeps any row whose shortfall
# is within 0.5 of its class's median.
CLASS_FLOOR = 0.2
MCD_QUANTILE = 0.975  # the usual one; lower rejects more outliers, and more clean rows
# Residuals below this share of the signal are rounding noise.
EXACT = 1e-9


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """With whole weights, the median of the values repeated that often."""
    order = values.argsort()
    mass = weights[order].cumsum()
    low, high = (mass.searchsorted(mass[-1] / 2, side) for side in ("left", "right"))
    return (values[order[low]] + values[order[high]]) / 2


def deviations(values: np.ndarray, weights: np.ndarray, floor: float) -> np.ndarray:
    """Signed distances from the median, in robust standard deviations of at least `floor`.

    Measuring from zero instead would reject every row once outliers have moved the intercept.
    """
    centred = values - weighted_median(values, weights)
    scale = GAUSSIAN_MAD * weighted_median(np.abs(centred), weights)
    return centred / (max(scale, floor) or 1.0)


def _taper(distances: np.ndarray) -> np.ndarray:
    return np.clip((REJECTED - distances) / (REJECTED - TRUSTED), OUTLIER_WEIGHT, 1)


def regression_trust(residuals: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One factor per row, set by its worst output."""
    distances = [
        np.abs(deviations(errors, weights, _rounding(target, weights)))
        for errors, target in zip(residuals.T, targets.T, strict=True)
    ]
    return _taper(np.max(distances, axis=0))


def _rounding(target: np.ndarray, weights: np.ndarray) -> float:
    """The signal is the target's variation. Its offset costs only the last digits."""
    offset = weighted_median(target, weights)
    return EXACT * (weighted_median(np.abs(target - offset), weights) + 1e-3 * abs(offset))


def class_trust(residuals: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One factor per row, set by how far its own class's score falls short of the target.

    Each class has its own median and scale, or a rare class would be rejected whole.
    """
    if targets.shape[1] == 1:
        residuals, targets = np.hstack([-residuals, residuals]), np.hstack([-targets, targets])
    trust = np.ones(len(targets))
    for errors, members in zip(residuals.T, targets.T > 0, strict=True):
        if weights[members].any():
            trust[members] = _taper(deviations(errors[members], weights[members], CLASS_FLOOR))
    return trust


def mcd_inliers(components: Components, usable: np.ndarray, support_fraction: float) -> np.ndarray:
    """The `usable` rows that lie far out neither within the subspace nor away from it.

    The second test is needed because a rejected row no longer pulls the subspace towards it, so
    it projects near the centre.
    """
    scores, spread = components.scores[usable], components.spread[usable]
    misfit = (spread - np.square(scores).sum(1)).clip(min=0)
    try:
        distances = multistart_mcd(scores, support_fraction, misfit).distances(scores)
    except RKMError as error:
        raise RKMError(
            f"robust=True cannot estimate the covariance of {scores.shape[1]} components from "
            f"support_fraction={support_fraction} of {len(scores)} samples: they are too few, or "
            "most are equal or lie in one plane. Lower n_components, remove duplicate rows or "
            "raise support_fraction."
        ) from error
    within = distances <= chi2.ppf(MCD_QUANTILE, scores.shape[1])
    # The quantile holds for a Gaussian. Clustered or skewed scores set a wider limit.
    within |= deviations(np.sqrt(distances), np.ones(len(distances)), EXACT) <= REJECTED
    # The cube root of a sum of squares is nearly Gaussian (Wilson and Hilferty).
    floor = np.cbrt(EXACT * np.median(spread))
    away = deviations(np.cbrt(misfit), np.ones(len(misfit)), floor) > REJECTED
    inliers = usable.copy()
    inliers[usable] = within & ~away
    return inliers
