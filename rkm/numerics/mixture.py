"""Gaussian mixtures whose covariances stay usable when a component has few members."""

import warnings
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

# EM ends after this many steps, or once a step gains less than this in mean log-likelihood.
MAX_STEPS, TOLERANCE = 40, 1e-3
MIN_RESPONSIBILITY = 1e-8  # A point with less moves a component no more than float32's rounding.


def fewer_clusters_allowed() -> AbstractContextManager[None]:
    """Silence scikit-learn's warning that k-means found fewer clusters than it was asked for.

    The filter is global, so enter this before starting threads.
    """
    from sklearn.exceptions import ConvergenceWarning

    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def cluster(points: np.ndarray, count: int, ridge: float, seed: int) -> np.ndarray:
    """Return each point's component in a mixture of at most `count` full-covariance Gaussians.

    This is EM from k-means, with the labels of scikit-learn's `GaussianMixture`. That takes about
    twice as long, since it fits every component to all the points.
    """
    # scikit-learn is slow to import, and sampling from a stored mixture does not need it.
    from sklearn.cluster import KMeans

    with fewer_clusters_allowed():
        labels = KMeans(count, n_init=1, random_state=seed).fit_predict(points)
    # With z = (1, x), the second moments M of z have the determinant of x's covariance, and
    # zᵀM⁻¹z is 1 plus the squared Mahalanobis distance of x. So no mean is ever subtracted.
    rows = np.column_stack([np.ones(len(points)), points - points.mean(0)])
    columns = np.ascontiguousarray(rows.T)
    log_joint = _log_joint(columns, *_fit_moments(rows, np.eye(count)[:, labels], ridge))
    previous = -np.inf
    for _ in range(MAX_STEPS):
        log_density = logsumexp(log_joint, axis=0)
        responsibilities = np.exp(log_joint - log_density)
        log_joint = _log_joint(columns, *_fit_moments(rows, responsibilities, ridge))
        if abs(log_density.mean() - previous) < TOLERANCE:
            break
        previous = log_density.mean()
    return np.unique(log_joint.argmax(0), return_inverse=True)[1]


def _fit_moments(
    rows: np.ndarray, responsibilities: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Take the M step: return the size and the moments M of each component that has members."""
    sums = []
    for weights in responsibilities:
        members = np.flatnonzero(weights > MIN_RESPONSIBILITY)
        if len(members):
            scaled = rows.take(members, 0)
            scaled *= np.sqrt(weights[members, None])
            sums.append(scaled.T @ scaled)
    sizes = np.array(sums)[:, 0, 0]
    return sizes, sums / sizes[:, None, None] + np.diag([0] + [ridge] * (rows.shape[1] - 1))


def _log_joint(columns: np.ndarray, sizes: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Take the E step: return the log of share × density, (K, N), but for a constant."""
    roots = np.linalg.cholesky(moments)
    peaks = np.log(sizes) - np.log(roots.diagonal(axis1=1, axis2=2)).sum(1)
    whitened = (whitener @ columns for whitener in np.linalg.inv(roots))
    distances = np.array([np.einsum("ij,ij->j", each, each) for each in whitened])
    return peaks[:, None] - distances / 2


class Mixture(NamedTuple):
    """A mixture of K Gaussians in d dimensions."""

    shares: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    covariances: np.ndarray  # (K, d, d)

    @classmethod
    def from_labels(
        cls, points: np.ndarray, labels: np.ndarray, ridge: float, prior: float
    ) -> "Mixture":
        """Fit one component to each label that is in use, in ascending order of the labels.

        Each covariance is shrunk towards the pooled one, as if by `prior` more members.
        """
        groups = [points[labels == label] for label in np.unique(labels)]
        counts = np.array([len(group) for group in groups])
        means = np.array([group.mean(0) for group in groups])
        scatters = np.array(
            [(group - mean).T @ (group - mean) for group, mean in zip(groups, means, strict=True)]
        )
        pooled = scatters.sum(0) / len(points)
        covariances = (scatters + prior * pooled) / (counts + prior)[:, None, None]
        return cls(counts / len(points), means, covariances + ridge * np.eye(points.shape[1]))

    def log_joint(self, points: np.ndarray, freedom: float) -> np.ndarray:
        """Return the log of share × density for each point and component, with shape (N, K).

        Each component has the heavier tails of Student's t, with `freedom` degrees of freedom.
        """
        half = (freedom + points.shape[1]) / 2
        constant = gammaln(half) - gammaln(freedom / 2)
        constant -= points.shape[1] / 2 * np.log(freedom * np.pi)
        columns = []
        for share, mean, covariance in zip(*self, strict=True):
            variances, axes = np.linalg.eigh(covariance)
            distances = np.square((points - mean) @ axes) @ (1 / variances)
            peak = constant + np.log(share) - np.log(variances).sum() / 2
            columns.append(peak - half * np.log1p(distances / freedom))
        return np.column_stack(columns)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        samples = rng.standard_normal((count, self.means.shape[1]))
        for index, root in enumerate(np.linalg.cholesky(self.covariances)):
            samples[chosen == index] = self.means[index] + samples[chosen == index] @ root.T
        return samples
