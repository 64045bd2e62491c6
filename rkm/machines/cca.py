"""Regularised kernel canonical correlation analysis."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from rkm.machines.components import MEMORY_REMEDY, fit_components
from rkm.machines.designs import make_kernel, smaller_design
from rkm.machines.inputs import (
    SEVERAL_KERNELS_CONSTRAINTS,
    Columns,
    TableEstimator,
    as_table,
    check_paired,
    new_rows,
    one_each,
)
from rkm.machines.linalg import check_count, check_memory, singular_triplets
from rkm.numerics.kernels import KernelChoice
from rkm.utils.errors import RKMError
from rkm.utils.parameters import COUNT, POSITIVE, check_parameters, optional


class KernelCCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator):
    """Pairs of functions, one of X and one of y, whose values correlate most.

    Parameters
    ----------
    n_components : int or None
        The number of pairs. None keeps all above rounding noise.
    C : float
        One over the ridge on each view. With a large C, an RBF kernel correlates any training
        data perfectly, so choose it by `score` on held-out rows.
    kernel : "rbf", "linear", "poly", "precomputed", a function of two tables, or one per view
        A function returns the whole matrix of values. With "precomputed", the view is that matrix.
    sigma2 : float or None, or one per view
        The width in the RBF kernel exp(−‖x − z‖²/sigma2). None takes the mean squared distance
        between the view's rows.
    degree : int
        The degree of the polynomial kernel (coef0 + xᵀz)^degree.
    coef0 : float
        The constant in that kernel.

    Attributes
    ----------
    correlations_ : ndarray of shape (n_components,)
        The regularised correlations on the training rows.
    sigma2_
        Each view's RBF width, or None for another kernel.
    """

    _constraints: ClassVar = SEVERAL_KERNELS_CONSTRAINTS | {
        "n_components": optional(COUNT),
        "C": POSITIVE,
    }

    def __init__(
        self,
        n_components: int | None = 1,
        *,
        C: float = 1.0,
        kernel: KernelChoice | Sequence[KernelChoice] = "rbf",
        sigma2: float | Sequence[float | None] | None = None,
        degree: int = 3,
        coef0: float = 1.0,
    ) -> None:
        self.n_components = n_components
        self.C = C
        self.kernel = kernel
        self.sigma2 = sigma2
        self.degree = degree
        self.coef0 = coef0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to two views of the same samples."""
        check_parameters(self)
        _check_has_y(y)
        first = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        views = [first, as_table(y, "y")]
        check_paired(views)
        kinds = one_each("kernel", self.kernel, 2, "views")
        widths = one_each("sigma2", self.sigma2, 2, "views")
        kernels = [make_kernel(self, *each) for each in zip(kinds, widths, views, strict=True)]
        designs = list(map(smaller_design, kernels, views))
        sizes = [design.width for design in designs]
        limit = min(*sizes, len(first) - 1)
        check_count(self.n_components, limit, f"the narrower view has {limit} direction(s)")
        check_memory(len(first), max(sizes), 9, MEMORY_REMEDY)

        # Whitened by (S + 1/C)^(−½), the views' principal scores leave only an SVD to do.
        bases = [
            fit_components(design, view, None) for design, view in zip(designs, views, strict=True)
        ]
        scales = [1 / np.sqrt(basis.eigenvalues + 1 / self.C) for basis in bases]
        cross = scales[0][:, None] * (bases[0].scores.T @ bases[1].scores) * scales[1]
        left, correlations, right = singular_triplets(cross, self.n_components)
        found = len(correlations)
        check_count(self.n_components, found, f"the views share {found} direction(s)")
        self._x_scores = bases[0].projection.then(scales[0][:, None] * left)
        self._y_scores = bases[1].projection.then(scales[1][:, None] * right)
        self._y_columns = Columns(y, views[1], "y")
        self._n_features_out = found
        self.correlations_ = correlations
        self.sigma2_ = tuple(kernel.sigma2 for kernel in kernels)
        return self

    def transform(
        self, X: ArrayLike, y: ArrayLike | None = None
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return the scores of X, or with `y` the pair of both views' scores."""
        rows = new_rows(self, X)
        if y is None:
            return self._x_scores(rows)
        other = self._y_columns.check(y)
        check_paired([rows, other])
        return self._x_scores(rows), self._y_scores(other)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the mean correlation of the pairs on these rows. A constant score counts as 0."""
        _check_has_y(y)
        first, second = map(np.asarray, self.transform(X, y))
        if len(first) < 2:
            raise RKMError("A correlation needs at least two rows, and got one. Pass more.")
        first, second = first - first.mean(0), second - second.mean(0)
        norms = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
        return float(np.mean((first * second).sum(0) / np.where(norms > 0, norms, 1)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def _check_has_y(y: ArrayLike | None) -> None:
    if y is None:
        raise RKMError(
            "KernelCCA requires y to be passed, but the target y is None. Pass the second view."
        )
