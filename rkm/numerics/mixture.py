"""Gaussian mixtures whose covariances stay usable when a component has few members."""

import warnings
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln


def unfinished_fits_allowed() -> AbstractContextManager[None]:
    """Silence scikit-learn's warning of an unconverged fit, since rough clusters serve as well.

    The filter is global, so enter this before starting threads.
    """
    from sklearn.exceptions import ConvergenceWarning

    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def cluster(points: np.ndarray, count: int, ridge: float, seed: int) -> np.ndarray:
    """Return each point's component in a mixture of at most `count` full-covariance Gaussians."""
    # scikit-learn is slow to import, and sampling from a stored mixture does not need it.
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(count, reg_covar=ridge, max_iter=40, random_state=seed)
    with unfinished_fits_allowed():
        return np.unique(mixture.fit_predict(points), return_inverse=True)[1]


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
