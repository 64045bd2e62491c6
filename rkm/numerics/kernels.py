"""Kernel matrices, explicit feature maps and default widths. Samples are rows, in float64."""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.special import gammaln
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import PolynomialFeatures

from rkm.utils.errors import RKMError

KernelChoice = str | Callable[[np.ndarray, np.ndarray], np.ndarray]
FORMULAS = ("linear", "poly", "polynomial", "rbf")  # the kinds that are computed here


@dataclass(frozen=True)
class Kernel:
    """The kernel xᵀz, (coef0 + xᵀz)^degree or exp(−‖x − z‖²/sigma2), or a function of two tables.

    The kind "precomputed" cannot be called, since its values are the caller's input. Users' pickles
    of the machines hold this class, so it keeps its module, name and fields.
    """

    kind: KernelChoice
    sigma2: float | None = None
    degree: int = 3
    coef0: float = 1.0

    def __post_init__(self) -> None:
        if self.kind == "polynomial":  # scikit-learn takes both spellings.
            object.__setattr__(self, "kind", "poly")

    def __call__(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return a new matrix of shape (len(rows), len(others)), which the caller may overwrite."""
        if callable(self.kind):
            matrix = np.array(self.kind(rows, others), dtype=np.float64)
            if matrix.shape != (len(rows), len(others)):
                raise RKMError(
                    f"The kernel function returned shape {matrix.shape} for tables of {len(rows)} "
                    f"and {len(others)} rows. It must return one value for each pair of rows."
                )
        elif self.kind == "linear":
            matrix = linear_kernel(rows, others)
        elif self.kind == "poly":
            with np.errstate(over="ignore"):
                matrix = polynomial_kernel(rows, others, self.degree, gamma=1, coef0=self.coef0)
        else:
            assert self.sigma2 is not None
            matrix = rbf_kernel(rows, others, gamma=1 / self.sigma2)
        return _finite(matrix)

    def dimension(self, n_columns: int) -> float:
        """Return the length of φ(x), or infinity where no explicit map is known."""
        if self.kind == "linear":
            return n_columns
        if self.kind == "poly":
            return comb(n_columns + self.degree - (self.coef0 == 0), self.degree)
        return np.inf

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Return the features Φ with ΦΦᵀ = K, for a kernel of finite dimension."""
        if self.kind == "linear":
            return rows
        if self.coef0:
            rows = np.column_stack([np.full(len(rows), np.sqrt(self.coef0)), rows])
        monomials = PolynomialFeatures((self.degree, self.degree), include_bias=False).fit(rows)
        # The multinomial theorem gives each monomial's factor.
        logs = gammaln(self.degree + 1) - gammaln(monomials.powers_ + 1).sum(1)
        with np.errstate(over="ignore"):
            return _finite(np.asarray(monomials.transform(rows)) * np.exp(logs / 2))

    def gradient(self, rows: np.ndarray, gram: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """Return ∂tr(FᵀKF)/∂rows for F = `factor` and K = `gram`. The kind must be in FORMULAS."""
        if self.kind == "linear":
            return 2 * factor @ (factor.T @ rows)
        pull = factor @ factor.T
        if self.kind == "poly":
            pull *= (self.coef0 + rows @ rows.T) ** (self.degree - 1)
            return 2 * self.degree * pull @ rows
        assert self.sigma2 is not None
        pull *= gram
        return 4 / self.sigma2 * (pull @ rows - pull.sum(1)[:, None] * rows)


def mean_squared_distance(rows: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the mean of ‖x − z‖² over all pairs of rows in O(N) time, or 1 if all are equal."""
    weights = np.ones(len(rows)) if weights is None else weights
    shares = weights / weights.sum()
    # Measured from one of the rows, equal rows give exactly zero.
    offsets = rows - rows[shares.argmax()]
    offsets -= shares @ offsets
    return float(2 * shares @ np.einsum("ij,ij->i", offsets, offsets)) or 1.0


def neighbour_squared_distance(rows: np.ndarray, rank: int) -> float:
    """Return the mean of ‖x − z‖² from each distinct row x to its `rank`-th nearest z."""
    distinct = np.unique(rows, axis=0)
    if len(distinct) == 1:
        return 1.0
    search = NearestNeighbors(n_neighbors=min(rank, len(distinct) - 1))
    distances, _ = search.fit(distinct - distinct.mean(0)).kneighbors()
    return float(np.mean(distances[:, -1] ** 2))


def _finite(matrix: np.ndarray) -> np.ndarray:
    if not np.isfinite(matrix).all():
        raise RKMError(
            "The kernel gave NaN or infinity. Scale the columns, lower degree, or correct the "
            "kernel function."
        )
    return matrix
