"""Kernel spectral clustering (Alzate & Suykens 2010): kernel PCA with inverse-degree weights."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils.validation import validate_data

from rkm.machines.components import MEMORY_REMEDY, leading_components
from rkm.machines.designs import Design, Similarities, expansion, make_kernel, smaller_design
from rkm.machines.inputs import KERNEL_CONSTRAINTS, TableEstimator, new_rows
from rkm.machines.linalg import check_eigen_memory, chunks
from rkm.numerics.kernels import Kernel, KernelChoice, neighbour_squared_distance
from rkm.utils.errors import RKMError
from rkm.utils.parameters import COUNT, check_parameters

# The distance to a row's neighbour of this rank sets the default width. A higher rank merges near
# clusters, and a lower one splits off stray rows.
NEIGHBOUR_RANK = 10
# On a separate cluster a score can be zero, and rounding must not decide its sign.
ZERO = 1e-9


class KernelSpectralClustering(ClusterMixin, TableEstimator):
    """Spectral clustering that also assigns new rows.

    Each row has n_clusters − 1 scores. The most frequent patterns of their signs are the
    clusters, numbered by frequency, and any row joins the pattern nearest to its own.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    kernel : "rbf", "linear", "poly", "precomputed" or a function of two tables
        It must not be negative on the training rows.
    sigma2 : float or None
        The width in exp(−‖x − z‖²/sigma2), to which the result is sensitive. None takes twice the
        mean squared distance to a row's tenth nearest neighbour, or a nearer one in small data.
    degree : int
        The degree of the polynomial kernel (coef0 + xᵀz)^degree.
    coef0 : float
        The constant in that kernel.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The clusters of the training rows.
    eigenvalues_ : ndarray of shape (n_clusters − 1,)
        The eigenvalues, which are near 1 where the clusters are well apart.
    sigma2_
        The RBF width that was used, or None for another kernel.
    """

    _constraints: ClassVar = KERNEL_CONSTRAINTS | {"n_clusters": COUNT}

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        kernel: KernelChoice = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.sigma2 = sigma2
        self.degree = degree
        self.coef0 = coef0

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows. `y` is ignored."""
        check_parameters(self)
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        if self.n_clusters > len(rows):
            raise RKMError(f"n_clusters={self.n_clusters} exceeds the {len(rows)} rows. Lower it.")
        count = self.n_clusters - 1
        kernel, design = self._design(rows)
        found = leading_components(design, rows, max(count, 1), 1 / _degrees(design, rows))
        self._projection = found.projection.then(np.eye(len(found.eigenvalues))[:, :count])
        training = _sign_patterns(found.scores[:, :count])
        patterns, frequencies = np.unique(training, axis=0, return_counts=True)
        if len(patterns) < self.n_clusters or len(found.eigenvalues) < count:
            raise RKMError(
                f"n_clusters={self.n_clusters} is more than this kernel tells apart: it gives "
                f"{len(found.eigenvalues)} score(s) with {len(patterns)} sign pattern(s). Lower "
                "n_clusters, or change sigma2 or the kernel."
            )
        self._codebook = patterns[np.argsort(-frequencies, kind="stable")[: self.n_clusters]]
        self.labels_ = self._assign(training)
        self.eigenvalues_ = found.eigenvalues[:count]
        self.sigma2_ = kernel.sigma2
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the cluster of each row. Those far from all training rows share one cluster."""
        rows = new_rows(self, X)
        return self._assign(_sign_patterns(self._projection(rows)))

    def _assign(self, patterns: np.ndarray) -> np.ndarray:
        # The largest inner product is the least Hamming distance; ties go to the more frequent.
        return (patterns @ self._codebook.T).argmax(1)

    def _design(self, rows: np.ndarray) -> tuple[Kernel, Design]:
        sigma2 = self.sigma2
        if self.kernel == "rbf" and sigma2 is None:
            check_eigen_memory(len(rows), self.n_clusters, MEMORY_REMEDY)
            rank = np.clip(len(rows) // (4 * self.n_clusters), 1, NEIGHBOUR_RANK)
            # With a narrower kernel, stray rows tend to become clusters of their own.
            sigma2 = 2 * neighbour_squared_distance(rows, int(rank))
        kernel = make_kernel(self, self.kernel, sigma2, rows)
        design = smaller_design(kernel, rows)
        # The primal never sees the kernel's values, so it needs them to be non-negative by form.
        even = kernel.kind == "poly" and kernel.degree % 2 == 0
        if not (design.primal and (even or rows.min() >= 0)):
            design = Similarities(kernel, rows)
        check_eigen_memory(design.width, self.n_clusters, MEMORY_REMEDY)
        return kernel, design


def _degrees(design: Design, rows: np.ndarray) -> np.ndarray:
    """Return the row sums of the kernel matrix."""
    if design.primal:
        degrees = expansion(design, rows, np.ones(len(rows)))(rows)
        least = 0.0
    else:
        degrees = np.empty(len(rows))
        least = np.inf
        for chunk in chunks(len(rows), len(rows)):
            block = design(rows[chunk])
            degrees[chunk] = block.sum(1)
            least = min(least, block.min())
    if least < 0 or degrees.min() <= 0:
        fault = f"goes down to {least:.3g}" if least < 0 else f"is zero on row {degrees.argmin()}"
        raise RKMError(
            f"Negative values in data, or a row similar to none, cannot be clustered, and this "
            f"kernel {fault}. Use kernel='rbf' or another non-negative similarity."
        )
    return degrees


def _sign_patterns(scores: np.ndarray) -> np.ndarray:
    size = np.abs(scores).max(1, keepdims=True, initial=0)
    return np.where(scores >= -ZERO * size, 1.0, -1.0)
