"""Minimum Covariance Determinant (MCD) estimates, and squared distances under them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2
from sklearn.covariance import MinCovDet

from rkm.utils.errors import RKMError

# MCD's usual second pass readmits this share of a Gaussian, as it does in scikit-learn.
REWEIGHTING_QUANTILE = 0.975
MAX_STEPS = 100  # This bounds the concentration steps from one start.
# On standardised points, a variance below this is rounding noise.
MIN_VARIANCE = 1e-14


class Ellipsoid(NamedTuple):
    """A robust estimate of location and covariance."""

    location: np.ndarray
    whitener: np.ndarray  # W with W Wᵀ the inverse covariance

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Return squared Mahalanobis distances (Pandey et al. 2020, eq. 10)."""
        return np.square((points - self.location) @ self.whitener).sum(1)


def fast_mcd(points: np.ndarray, support_fraction: float, seed: int) -> Ellipsoid:
    """Return the textbook estimate, from the subset of smallest determinant."""
    _support_size(points, support_fraction)
    points, mean, deviation = _standardise(points)
    try:
        estimate = MinCovDet(support_fraction=support_fraction, random_state=seed).fit(points)
    except ValueError as error:
        raise _degenerate() from error
    # If this is singular, scikit-learn goes on with a pseudo-inverse, blind to one direction.
    _whitener(estimate.raw_covariance_)
    whitener = _whitener(estimate.covariance_)
    return Ellipsoid(mean + deviation * estimate.location_, whitener / deviation[:, None])


def multistart_mcd(
    points: np.ndarray, support_fraction: float, residuals: np.ndarray | None = None
) -> Ellipsoid:
    """Return the local MCD optimum whose rejected points lie farthest out.

    Outliers that share nearly one point shrink the determinant of any subset that holds them, so
    the global optimum keeps them. Here concentration steps start from both ends of each
    coordinate and from the points of least `residuals`. The determinant does not pick the winner.
    """
    size = _support_size(points, support_fraction)
    points, mean, deviation = _standardise(points)
    optima = (_concentrate(points, order[:size]) for order in _orderings(points, residuals))
    raw = max(optima, key=lambda distances: np.sort(distances)[size - 1 :].mean())
    dimensions = points.shape[1]
    raw = raw / _consistency(size / len(points), dimensions)
    location, whitener = _fit(points[raw < chi2.ppf(REWEIGHTING_QUANTILE, dimensions)])
    whitener = whitener / np.sqrt(_consistency(REWEIGHTING_QUANTILE, dimensions))
    return Ellipsoid(mean + deviation * location, whitener / deviation[:, None])


def _orderings(points: np.ndarray, residuals: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yield orderings of the points, whose first entries are the subsets to start from."""
    for column in points.T:
        order = column.argsort(kind="stable")
        yield order
        yield order[::-1]
    if residuals is not None:
        yield residuals.argsort(kind="stable")


def _concentrate(points: np.ndarray, subset: np.ndarray) -> np.ndarray:
    """Return the distances at the fixed point of Rousseeuw & Van Driessen's (1999) C-step."""
    for _ in range(MAX_STEPS):
        distances = _fit(points[subset]).distances(points)
        nearest = np.sort(distances.argpartition(len(subset) - 1)[: len(subset)])
        if np.array_equal(nearest, subset):
            break
        subset = nearest
    return distances


def _fit(members: np.ndarray) -> Ellipsoid:
    centred = members - members.mean(0)
    return Ellipsoid(members.mean(0), _whitener(centred.T @ centred / len(members)))


def _whitener(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    if variances[0] < MIN_VARIANCE:
        raise _degenerate()
    return axes / np.sqrt(variances)


def _consistency(kept: float, dimensions: int) -> float:
    """Return the factor that restores the covariance of a Gaussian trimmed to its central share."""
    return kept / chi2.cdf(chi2.ppf(kept, dimensions), dimensions + 2)


def _standardise(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the standardised points, and their former mean and deviations.

    Distances ignore scale, but scikit-learn takes codes as small as Gen-RKM's for constants.
    """
    points = points.astype(np.float64)
    deviations = points.std(0)
    if not deviations.all():
        raise _degenerate()
    return (points - points.mean(0)) / deviations, points.mean(0), deviations


def _support_size(points: np.ndarray, support_fraction: float) -> int:
    """Return the number of points in MCD's subset, which must exceed their dimension."""
    count, dimensions = points.shape
    size = int(support_fraction * count)
    if size <= dimensions:
        raise RKMError(
            f"support_fraction={support_fraction} keeps {size} of {count} images, too few for a "
            f"covariance of {dimensions} components. Add images or lower n_components."
        )
    return size


def _degenerate() -> RKMError:
    return RKMError(
        "The codes of most images are identical or lie in one plane, so MCD has no covariance to "
        "estimate. Remove duplicate images, lower n_components or raise support_fraction."
    )
