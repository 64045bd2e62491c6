"""Kernel SVD (Suykens 2016): an asymmetric kernel between the rows and columns of one table."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rkm.machines.components import MEMORY_REMEDY, ROUNDING
from rkm.machines.designs import FAR, thin_out
from rkm.machines.inputs import KERNEL_CONSTRAINTS, as_table, new_rows
from rkm.machines.linalg import check_count, check_memory, check_rank, chunks, singular_triplets
from rkm.numerics.kernels import Kernel, KernelChoice
from rkm.utils.errors import RKMError
from rkm.utils.parameters import BOOLEAN, COUNT, check_parameters, one_of, optional


class _Comparison:
    """The kernel k(Cᵀx, z) of rows x and columns z, with C set by the training table A = USVᵀ.

    C = V f(S) Uᵀ sends every row into the span of U. The built-in kernels ignore rotations, so
    they work in those coordinates, and the N × N matrix of mapped rows is never formed.
    """

    # Mapped rows and columns are both measured from here, where that changes no result.
    origin: np.ndarray | float = 0.0
    means: np.ndarray | None = None  # If these are set, A is the table less its columns' means.

    def __init__(self, model: "KernelSVD", table: np.ndarray) -> None:
        self.kernel = Kernel(model.kernel, None, model.degree, model.coef0)
        self.basis = None
        if model.kernel == "precomputed":
            return
        if model.compatibility == "identity":
            if table.shape[0] != table.shape[1]:
                raise RKMError(
                    f"compatibility='identity' compares rows with columns as they are, which needs "
                    f"a square table, not shape {table.shape}. Use 'polar' or 'pinv'."
                )
        else:
            # C would otherwise spend a direction on the table's distance from the origin.
            if model.center:
                self.means = table.mean(0)
            left, values, right = np.linalg.svd(self._centred(table), full_matrices=False)
            real = values > values[0] * max(table.shape) * np.finfo(np.float64).eps
            if self.means is not None:
                # Centring leaves rounding errors of the table's own size.
                real &= values > ROUNDING * np.linalg.norm(table)
            self.basis = left[:, real]
            self.map = right[real].T / (values[real] if model.compatibility == "pinv" else 1)
        self.rows = self._place_rows(table)
        self.columns = self._place_columns(table)
        if model.kernel == "rbf":
            gap = self.rows.mean(0) - self.columns.mean(0)
            mean_square = self.rows.var(0).sum() + self.columns.var(0).sum() + gap @ gap
            self.kernel = Kernel("rbf", float(model.sigma2 or mean_square or 1))
        # Far from the origin, inner products would cancel the digits that tell rows apart.
        if model.kernel == "rbf":
            self.origin = self.rows.mean(0)
        elif model.kernel == "linear" and model.center and self.basis is None:
            self.origin = float(np.median(thin_out(table)))

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """Compare n new rows with the M training columns, giving shape (n, M)."""
        if self.kernel.kind == "precomputed":
            return rows.copy()
        return self._between(self._place_rows(rows), self.columns)

    def of_columns(self, columns: np.ndarray) -> np.ndarray:
        """Compare the N training rows with m new columns, giving shape (N, m)."""
        if self.kernel.kind == "precomputed":
            return columns.copy()
        return self._between(self.rows, self._place_columns(columns))

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.means is None else rows - self.means

    def _place_rows(self, rows: np.ndarray) -> np.ndarray:
        if self.basis is None:
            return rows.copy()
        return np.column_stack([self._centred(rows) @ self.map, np.zeros(len(rows))])

    def _place_columns(self, columns: np.ndarray) -> np.ndarray:
        if self.means is not None:
            columns = columns - columns.mean(0)
        if self.basis is None or callable(self.kernel.kind):
            return columns.T.copy()
        inside = columns.T @ self.basis
        # The part of a new column outside the span counts only by its length.
        return np.column_stack([inside, np.linalg.norm(columns.T - inside @ self.basis.T, axis=1)])

    def _between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.basis is None or not callable(self.kernel.kind):
            return self.kernel(rows - self.origin, columns - self.origin)
        parts = chunks(len(rows), len(self.basis))
        return np.vstack([self.kernel(rows[part, :-1] @ self.basis.T, columns) for part in parts])


class KernelSVD(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An embedding of a table's rows and columns by the SVD of Gᵢⱼ = k(Cᵀ·rowᵢ, columnⱼ).

    Parameters
    ----------
    n_components : int or None
        The number of components. None keeps every component above rounding noise.
    kernel : "rbf", "linear", "poly", "precomputed" or a function of two tables
        It need not be symmetric. With "precomputed" the table is G itself, of any shape.
    sigma2 : float or None
        The width in the RBF kernel exp(−‖x − z‖²/sigma2). None takes the mean squared distance
        between mapped rows and columns. A width that suits another model will not suit this one.
    degree : int
        The degree of the polynomial kernel (coef0 + xᵀz)^degree.
    coef0 : float
        The constant in that kernel.
    compatibility : "polar", "pinv" or "identity"
        The C that gives rows the length of columns: the polar factor of the transposed table,
        its pseudo-inverse, or none for a square table such as a directed graph.
    center : bool
        Remove the row and column means of G. With "polar" and "pinv", also take each column of the
        table less its mean, so that its origin does not matter.

    Attributes
    ----------
    singular_values_ : ndarray of shape (n_components,)
        The singular values, in descending order.
    sigma2_
        The RBF width that was used, or None for another kernel.
    """

    _constraints: ClassVar = KERNEL_CONSTRAINTS | {
        "n_components": optional(COUNT),
        "compatibility": one_of("polar", "pinv", "identity"),
        "center": BOOLEAN,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: KernelChoice = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        compatibility: str = "polar",
        center: bool = True,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.sigma2 = sigma2
        self.degree = degree
        self.coef0 = coef0
        self.compatibility = compatibility
        self.center = center

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Decompose the table. `y` is ignored."""
        check_parameters(self)
        least = 2 if self.center else 1
        table = validate_data(
            self, X, dtype=np.float64, ensure_min_samples=least, ensure_min_features=least
        )
        limit = min(table.shape) - self.center
        kind = "centred table" if self.center else "table"
        cause = f"a {kind} of shape {table.shape} has rank {limit} at most"
        check_count(self.n_components, limit, cause)
        check_memory(len(table), table.shape[1], 8, MEMORY_REMEDY)
        comparison = _Comparison(self, table)
        matrix = comparison.of_rows(table)
        noise = ROUNDING * np.linalg.norm(matrix)
        row_means = matrix.mean(1) * self.center
        column_means = matrix.mean(0) * self.center
        matrix -= column_means
        matrix -= (row_means - row_means.mean())[:, None]
        left, values, right = singular_triplets(matrix, self.n_components, noise)
        too_few = len(values) < (self.n_components or 1)
        if too_few and abs(table.mean()) > FAR * np.ptp(table) > 0:
            raise RKMError(
                f"The table's values lie near {table.mean():.3g}, which hides their differences "
                "from this model: with these parameters it depends on their origin. "
                "Subtract their mean."
            )
        check_rank(self.n_components, len(values))
        # Centred singular vectors sum to zero, which removes a new row's or column's own mean.
        self._left = left - left.mean(0) * self.center
        self._right = right - right.mean(0) * self.center
        self._comparison = comparison
        self._n_features_out = len(values)
        self._row_means = row_means
        self._column_means = column_means
        self.singular_values_ = values
        self.sigma2_ = comparison.kernel.sigma2
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the scores of n rows, with shape (n, n_components). The training rows give UΣ."""
        rows = new_rows(self, X)
        blocks = (self._comparison.of_rows(rows[chunk]) for chunk in chunks(*rows.shape))
        return np.vstack([(block - self._column_means) @ self._right for block in blocks])

    def transform_columns(self, X: ArrayLike) -> np.ndarray:
        """Return the scores, (m, n_components), of m columns that hold a value per training row.

        The training table gives VΣ.
        """
        check_is_fitted(self, "sigma2_")
        columns = as_table(X, "X")
        if len(columns) != len(self._left):
            raise RKMError(
                f"X has {len(columns)} rows, but a column holds one value for each of the "
                f"{len(self._left)} training rows. Pass shape ({len(self._left)}, n_columns)."
            )
        parts = chunks(columns.shape[1], len(columns))
        blocks = (self._comparison.of_columns(columns[:, part]).T for part in parts)
        return np.vstack([(block - self._row_means) @ self._left for block in blocks])
