"""Finding the outlying rows that `robust=True` weighs down.

An LS-SVM finds them by their residuals, and linear PCA by the Minimum Covariance Determinant (MCD)
of their scores. A nonlinear kernel bends even one Gaussian cloud into a curve, so that its scores
fit no ellipsoid. Kernel PCA therefore uses distances between rows, which assume no shape
(Ramaswamy, Rastogi & Shim 2000).
"""

from collections.abc import Iterator
from math import ceil

import numpy as np
from scipy.stats import chi2
from sklearn.metrics.pairwise import euclidean_distances

from rkm.machines.components import MEMORY_REMEDY, Components
from rkm.machines.designs import Similarities, gram_matrix
from rkm.machines.linalg import check_memory, chunks
from rkm.numerics.kernels import FORMULAS, Kernel
from rkm.numerics.mcd import multistart_mcd
from rkm.numerics.robust import OUTLIER_WEIGHT
from rkm.utils.errors import RKMError

GAUSSIAN_MAD = 1.4826  # A Gaussian's standard deviation is this times its median deviation.
# Weights fall from 1 to their floor between these many robust deviations (Suykens et al. 2002).
INLIER_LIMIT, OUTLIER_LIMIT = 2.5, 3.0
# Class scores near ±1 scatter little. This floor on their scale keeps any row whose shortfall
# is within 0.5 of its class's median.
CLASS_FLOOR = 0.2
MCD_QUANTILE = 0.975  # This is the usual one. A lower one rejects more outliers and clean rows.
ROUNDING_SHARE = 1e-9  # Residuals below this share of the signal are rounding noise.

# Each row is compared with this many others at most, so that the time is linear in their number.
MAX_REFERENCES = 2000
NEIGHBOUR = 5  # Up to this many outliers side by side still count as isolated.
# The next three are in median distances between two rows. A row that lies nearer than the first
# two is never isolated, or never remote.
MIN_ISOLATION, MIN_REMOTENESS = 0.2, 1.5
# A row beyond this is always remote, since dense and sparse parts together can have so wide a
# spread that it hides a clump.
ALWAYS_REMOTE = 2.5
MIN_SPREAD = 0.05  # Log distances get at least this deviation, which rows on a grid would lack.
EQUAL = 1e-6  # Anything nearer than this share of a row's median distance is itself or a copy.


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the median that the values would have if each were repeated by its weight."""
    order = values.argsort()
    mass = weights[order].cumsum()
    low, high = (mass.searchsorted(mass[-1] / 2, side) for side in ("left", "right"))
    return (values[order[low]] + values[order[high]]) / 2


def deviations(values: np.ndarray, weights: np.ndarray, floor: float) -> np.ndarray:
    """Return signed distances from the median, in robust deviations of at least `floor`.

    Measuring from zero instead would reject every row once outliers have moved the intercept.
    """
    centred = values - weighted_median(values, weights)
    scale = GAUSSIAN_MAD * weighted_median(np.abs(centred), weights)
    return centred / (max(scale, floor) or 1.0)


def _taper(distances: np.ndarray) -> np.ndarray:
    """Turn robust deviations into weights that fall linearly between the two limits."""
    return np.clip((OUTLIER_LIMIT - distances) / (OUTLIER_LIMIT - INLIER_LIMIT), OUTLIER_WEIGHT, 1)


def regression_weights(
    residuals: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return a factor on each row's weight, which its worst output sets."""
    distances = [
        np.abs(deviations(errors, weights, _rounding_error(target, weights)))
        for errors, target in zip(residuals.T, targets.T, strict=True)
    ]
    return _taper(np.max(distances, axis=0))


def _rounding_error(target: np.ndarray, weights: np.ndarray) -> float:
    """Return the size of a residual that is mere rounding.

    It follows the target's variation. The target's offset costs only the last digits.
    """
    offset = weighted_median(target, weights)
    return ROUNDING_SHARE * (weighted_median(np.abs(target - offset), weights) + 1e-3 * abs(offset))


def class_weights(residuals: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a factor on each row's weight, by how far its own class's score falls short of 1.

    Each class has its own median and scale, or a rare class would be rejected whole.
    """
    if targets.shape[1] == 1:
        residuals, targets = np.hstack([-residuals, residuals]), np.hstack([-targets, targets])
    factors = np.ones(len(targets))
    for errors, members in zip(residuals.T, targets.T > 0, strict=True):
        if weights[members].any():
            factors[members] = _taper(deviations(errors[members], weights[members], CLASS_FLOOR))
    return factors


def mcd_inliers(components: Components, usable: np.ndarray, support_fraction: float) -> np.ndarray:
    """Return the `usable` rows that lie far out neither within the subspace nor away from it.

    The second test is needed because a rejected row no longer pulls the subspace towards it, so
    it projects near the centre.
    """
    scores, squared_norms = components.scores[usable], components.squared_norms[usable]
    residuals = (squared_norms - np.square(scores).sum(1)).clip(min=0)
    try:
        distances = multistart_mcd(scores, support_fraction, residuals).distances(scores)
    except RKMError as error:
        raise RKMError(
            f"robust=True cannot estimate the covariance of {scores.shape[1]} components from "
            f"support_fraction={support_fraction} of {len(scores)} samples: they are too few, or "
            "most are equal or lie in one plane. Lower n_components, remove duplicate rows or "
            "raise support_fraction."
        ) from error
    within = distances <= chi2.ppf(MCD_QUANTILE, scores.shape[1])
    # The quantile holds for a Gaussian. Clustered or skewed scores set a wider limit.
    within |= (
        deviations(np.sqrt(distances), np.ones(len(distances)), ROUNDING_SHARE) <= OUTLIER_LIMIT
    )
    # The cube root of a sum of squares is nearly Gaussian (Wilson and Hilferty).
    floor = np.cbrt(ROUNDING_SHARE * np.median(squared_norms))
    away = deviations(np.cbrt(residuals), np.ones(len(residuals)), floor) > OUTLIER_LIMIT
    inliers = usable.copy()
    inliers[usable] = within & ~away
    return inliers


def distance_inliers(
    kernel: Kernel, rows: np.ndarray, usable: np.ndarray, support_fraction: float
) -> np.ndarray:
    """Return the `usable` rows that are neither isolated nor remote.

    An isolated row is unusually far from its nearest neighbours. A clump of outliers has near
    neighbours, but is remote: unusually far from the nearest rows that are too many to be outliers.
    """
    chosen = np.flatnonzero(usable)
    references = chosen[:: ceil(len(chosen) / MAX_REFERENCES)]
    last = len(references) - 1
    beyond_outliers = min(max(NEIGHBOUR, ceil((1 - support_fraction) * len(references))), last)
    parts = []
    for block in _distances(kernel, rows, chosen, references):
        block.sort(axis=1)
        medians = np.median(block, axis=1)
        copies = (block <= EQUAL * medians[:, None]).sum(1)
        neighbours = np.minimum(copies + NEIGHBOUR - 1, last)
        to_neighbour = block[np.arange(len(block)), neighbours]
        parts.append(np.array([to_neighbour, block[:, beyond_outliers], medians]))
    isolation, remoteness, medians = np.hstack(parts)
    typical = np.median(medians)
    if not typical:
        raise RKMError(
            "robust=True has no scale for distances, since most rows are equal. "
            "Remove the duplicate rows, and give their counts as sample_weight."
        )
    isolated = _is_unusual(isolation / typical, MIN_ISOLATION)
    remote = _is_unusual(remoteness / typical, MIN_REMOTENESS)
    remote |= remoteness / typical > ALWAYS_REMOTE
    inliers = usable.copy()
    inliers[chosen] = ~(isolated | remote)
    return inliers


def _is_unusual(distances: np.ndarray, minimum: float) -> np.ndarray:
    logs = np.log(distances + EQUAL)
    return (distances > minimum) & (
        deviations(logs, np.ones(len(logs)), MIN_SPREAD) > OUTLIER_LIMIT
    )


def _distances(
    kernel: Kernel, rows: np.ndarray, chosen: np.ndarray, references: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the distances from blocks of the `chosen` rows to the `references`."""
    blocks = (chosen[chunk] for chunk in chunks(len(chosen), len(references)))
    if kernel.kind in FORMULAS:
        origin = np.median(rows[references], axis=0)
        for block in blocks:
            yield euclidean_distances(rows[block] - origin, rows[references] - origin)
        return
    check_memory(len(rows), len(rows), 1, MEMORY_REMEDY)
    gram = gram_matrix(Similarities(kernel, rows), rows)
    norms = gram.diagonal()
    # In the feature space of a radial kernel, distant rows are all equally far. A log undoes that.
    radial = np.allclose(norms, norms[0], atol=0) and gram.min() >= 0 and norms[0] > 0
    for block in blocks:
        products = gram[np.ix_(block, references)]
        if radial:
            squares = -np.log((products / norms[block, None]).clip(min=np.finfo(float).tiny))
        else:
            squares = norms[block, None] + norms[references] - 2 * products
        yield np.sqrt(squares.clip(min=0))
