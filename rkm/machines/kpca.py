"""Weighted, robust and generative kernel PCA."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.mixture import GaussianMixture
from sklearn.utils import check_array, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from rkm.machines.components import Components, fit_components
from rkm.machines.designs import make_kernel, smaller_design
from rkm.machines.inputs import KERNEL_CONSTRAINTS, TableEstimator, check_weights, new_rows
from rkm.machines.outliers import distance_inliers, mcd_inliers
from rkm.machines.preimage import Decoder, LinearDecoder, NeighbourDecoder
from rkm.numerics.kernels import Kernel, KernelChoice
from rkm.utils.errors import RKMError
from rkm.utils.parameters import BOOLEAN, COUNT, between, check_parameters, optional

MAX_ROUNDS = 5  # Each round of rejection is a whole fit, and the rejected rows may cycle.
MAX_MODES = 10  # More modes follow the data more closely, until samples repeat training rows.


def _has_rows(estimator: "KernelPCA") -> bool:
    if estimator.kernel == "precomputed":
        raise AttributeError("kernel='precomputed' leaves no rows to map back to. Pass the rows.")
    return True


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator):
    """Kernel PCA with sample weights, outlier rejection, denoising and sampling.

    Unweighted, its scores and eigenvalues are those of scikit-learn's `KernelPCA`.

    Parameters
    ----------
    n_components : int or None
        The number of components. None keeps every component above rounding noise.
    kernel : "rbf", "linear", "poly", "precomputed" or a function of two tables
        A function returns the whole matrix of values. With "precomputed", X is that matrix.
    sigma2 : float or None
        The width in the RBF kernel exp(−‖x − z‖²/sigma2). None takes the mean squared distance
        between rows.
    degree : int
        The degree of the polynomial kernel (coef0 + xᵀz)^degree.
    coef0 : float
        The constant in that kernel.
    robust : bool
        Reject rows that lie unusually far from their neighbours or from the bulk of the rows.
        A linear kernel rejects by the Minimum Covariance Determinant (MCD) of the scores and by
        the distance from the subspace, and fits again, for up to five rounds. These tests count
        each row once, whatever its weight.
    support_fraction : float
        The share of rows that `robust` assumes to be clean.
    n_neighbors : int
        The most training rows that one pre-image averages. A linear kernel does not use it.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The eigenvalues, in descending order.
    weights_ : ndarray of shape (n_samples,)
        Each row's `sample_weight`, or zero if it was rejected.
    sigma2_
        The RBF width that was used, or None for another kernel.
    """

    _constraints: ClassVar = KERNEL_CONSTRAINTS | {
        "n_components": optional(COUNT),
        "robust": BOOLEAN,
        "support_fraction": between(0.5, 1),
        "n_neighbors": COUNT,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: KernelChoice = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        robust: bool = False,
        support_fraction: float = 0.75,
        n_neighbors: int = 10,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.sigma2 = sigma2
        self.degree = degree
        self.coef0 = coef0
        self.robust = robust
        self.support_fraction = support_fraction
        self.n_neighbors = n_neighbors

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the components. A weight of k counts a row k times. `y` is ignored."""
        check_parameters(self)
        by_mcd = self.robust and self.kernel == "linear"
        if by_mcd and self.n_components is None:
            raise RKMError(
                "With a linear kernel, robust=True cannot use n_components=None: MCD needs far "
                "fewer components than rows. Set n_components."
            )
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        given = check_weights(sample_weight, len(rows))
        weights = given
        if self.robust and not by_mcd:
            kernel = make_kernel(self, self.kernel, self.sigma2, rows, given)
            weights = given * distance_inliers(kernel, rows, given > 0, self.support_fraction)
        kernel, components = self._solve(rows, weights, given)
        for _ in range(MAX_ROUNDS if by_mcd else 0):
            revised = given * mcd_inliers(components, given > 0, self.support_fraction)
            if np.array_equal(revised, weights):
                break
            weights = revised
            kernel, components = self._solve(rows, weights, given)
        self._projection = components.projection
        self._scores = components.scores
        if kernel.kind != "precomputed":
            self._decoder = self._make_decoder(rows, weights, components)
        self._n_features_out = len(components.eigenvalues)
        self.eigenvalues_ = components.eigenvalues
        self.weights_ = weights
        self.sigma2_ = kernel.sigma2
        return self

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return the scores of the training rows."""
        return self.fit(X, y, sample_weight)._scores.copy()

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the scores of any n rows, with shape (n, n_components)."""
        rows = new_rows(self, X)
        return self._projection(rows)

    @available_if(_has_rows)
    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return the rows that have the given scores. Applied after `transform`, this denoises."""
        check_is_fitted(self, "sigma2_")
        scores = check_array(X, dtype=np.float64, input_name="X")
        if scores.shape[1] != self._n_features_out:
            raise RKMError(
                f"X has {scores.shape[1]} columns for {self._n_features_out} components. Pass "
                "scores, such as `transform` returns."
            )
        return self._decoder(scores)

    @available_if(_has_rows)
    def sample(
        self,
        n_samples: int = 1,
        *,
        n_modes: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> np.ndarray:
        """Draw new rows, decoded from a mixture of `n_modes` Gaussians over the training scores.

        None takes ten modes, or as many as have n_components + 1 distinct rows each.
        """
        check_is_fitted(self, "sigma2_")
        COUNT.check("n_samples", n_samples)
        rng = check_random_state(random_state)
        # The mixture's floor on variances assumes scores of about unit size.
        scale = np.sqrt(self.eigenvalues_[0] / self.weights_.sum())
        codes = self._scores[_resample(self.weights_)] / scale
        distinct = len(np.unique(codes.round(8), axis=0))
        if n_modes is None:
            n_modes = int(np.clip(distinct // (codes.shape[1] + 1), 1, MAX_MODES))
        COUNT.check("n_modes", n_modes)
        if n_modes > distinct:
            raise RKMError(f"n_modes={n_modes} exceeds the {distinct} distinct rows. Lower it.")
        drawn, _ = GaussianMixture(n_modes, random_state=rng).fit(codes).sample(n_samples)
        # The draws come sorted by mode, so they are shuffled.
        return self._decoder(rng.permutation(drawn) * scale)

    def _solve(
        self, rows: np.ndarray, weights: np.ndarray, given: np.ndarray
    ) -> tuple[Kernel, Components]:
        """Fit with these weights. An error says if rejection has changed them from the `given`."""
        kernel = make_kernel(self, self.kernel, self.sigma2, rows, weights)
        design = smaller_design(kernel, rows)
        try:
            return kernel, fit_components(design, rows, self.n_components, weights)
        except RKMError as error:
            if np.array_equal(weights, given):
                raise
            kept = f"robust=True kept {np.count_nonzero(weights)} of {len(rows)} rows."
            raise RKMError(f"{kept} {error}") from error

    def _make_decoder(self, rows: np.ndarray, weights: np.ndarray, found: Components) -> Decoder:
        if self.kernel == "linear":
            mean = np.average(rows, 0, weights)
            axes = found.projection.coef.T
            if not found.projection.design.primal:
                axes = axes @ (rows - mean)
            return LinearDecoder(mean, axes)
        kept = weights > 0
        slope = found.scores[kept] - found.projection.offset
        return NeighbourDecoder(rows[kept], found.to_mean[kept], slope, self.n_neighbors)


def _resample(weights: np.ndarray) -> np.ndarray:
    """Return row indices in proportion to the weights, which `GaussianMixture` does not take."""
    count = int(np.count_nonzero(weights))
    if np.ptp(weights[weights > 0]):
        count = max(count, 1000)
    positions = (np.arange(count) + 0.5) / count * weights.sum()
    return weights.cumsum().searchsorted(positions)
