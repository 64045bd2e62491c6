"""Multi-view kernel PCA, additive or mixed with the tensor product of the views."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from rkm.machines.components import fit_components
from rkm.machines.designs import make_kernel, smaller_design
from rkm.machines.inputs import (
    POSITIVE_OR_INFINITE,
    SEVERAL_KERNELS_CONSTRAINTS,
    Columns,
    as_table,
    check_paired,
    one_each,
)
from rkm.machines.preimage import fit_decoder
from rkm.machines.views import Mixture, View, fit_evidence, invert
from rkm.numerics.kernels import KernelChoice
from rkm.utils.errors import RKMError
from rkm.utils.parameters import COUNT, POSITIVE, between, check_parameters, one_or_more, optional

Views = Sequence[ArrayLike | None]


class MultiViewKernelPCA(BaseEstimator):
    """One set of components for several views of the same samples, which infers missing ones.

    Its methods take a list with one table per view. After `fit`, None marks a missing view.

    Parameters
    ----------
    n_components : int or None
        The number of components. None keeps every component above rounding noise.
    C : float
        One over the ridge used when a view is missing. The default has none and can reproduce
        the training rows' noise; try 1 to 100 for noisy views.
    kernel : "rbf", "linear", "poly", "precomputed", a function of two tables, or one per view
        A function returns the whole matrix of values. With "precomputed", the view is that matrix.
    sigma2 : float or None, or one per view
        The width in the RBF kernel exp(−‖x − z‖²/sigma2). None takes the mean squared distance
        between the view's rows.
    degree : int
        The degree of the polynomial kernel (coef0 + xᵀz)^degree.
    coef0 : float
        The constant in that kernel.
    eta : float, or one per view
        The view's kernel is divided by this. Raise it for a view that would dominate the others.
    rho : float
        The kernel is (1 − rho) times the sum of the views' kernels plus rho times their product.
    n_neighbors : int
        The most training rows that an inferred row averages. A linear view does not use it.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The eigenvalues, in descending order.
    sigma2_
        Each view's RBF width, or None for another kernel.
    """

    _constraints: ClassVar = SEVERAL_KERNELS_CONSTRAINTS | {
        "n_components": optional(COUNT),
        "C": POSITIVE_OR_INFINITE,
        "eta": one_or_more(optional(POSITIVE)),
        "rho": between(0, 1),
        "n_neighbors": COUNT,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        C: float = np.inf,
        kernel: KernelChoice | Sequence[KernelChoice] = "rbf",
        sigma2: float | Sequence[float | None] | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        eta: float | Sequence[float] = 1.0,
        rho: float = 0.0,
        n_neighbors: int = 10,
    ) -> None:
        self.n_components = n_components
        self.C = C
        self.kernel = kernel
        self.sigma2 = sigma2
        self.degree = degree
        self.coef0 = coef0
        self.eta = eta
        self.rho = rho
        self.n_neighbors = n_neighbors

    def fit(self, views: Views, y: object = None) -> Self:
        """Find the shared components. `y` is ignored."""
        check_parameters(self)
        given = _present(views)
        if len(given) < max(len(views), 2):
            raise RKMError(
                f"fit needs two or more views with none missing, and got {len(given)} of "
                f"{len(views)}. Pass a table for each, or use KernelPCA for a single one."
            )
        tables = [as_table(values, f"view {index}") for index, values in given.items()]
        check_paired(tables)
        kinds, widths, etas = (
            one_each(name, getattr(self, name), len(tables), "views")
            for name in ("kernel", "sigma2", "eta")
        )
        training = [
            View(make_kernel(self, kind, width, table), table, eta or 1.0)
            for kind, width, eta, table in zip(kinds, widths, etas, tables, strict=True)
        ]
        found = fit_components(Mixture(training, self.rho), np.hstack(tables), self.n_components)
        hidden = found.scores / np.sqrt(found.eigenvalues)

        self._projection = found.projection
        self._C = self.C
        self._columns = [Columns(given[i], table, f"view {i}") for i, table in enumerate(tables)]
        self._evidence = [fit_evidence(Mixture([view], 0), view.rows, hidden) for view in training]
        self._decoders = [
            None
            if kernel.kind == "precomputed"
            else fit_decoder(kernel, smaller_design(kernel, rows), rows, hidden, self.n_neighbors)
            for kernel, rows, _ in training
        ]
        # Evidence adds up over views, but a product has to be formed for each subset anew.
        self._factors = None
        if self.rho and len(training) > 2:
            copies = [view._replace(rows=view.rows.copy()) for view in training]
            self._factors = copies, self.rho, hidden
        self.eigenvalues_ = found.eigenvalues
        self.sigma2_ = tuple(view.kernel.sigma2 for view in training)
        return self

    def transform(self, views: Views) -> np.ndarray:
        """Return the scores, of shape (n, n_components), from whichever views are not None."""
        return self._codes(self._observed(views)) * np.sqrt(self.eigenvalues_)

    def fit_transform(self, views: Views, y: object = None) -> np.ndarray:
        """Fit, and return the scores of the training rows."""
        return self.fit(views).transform(views)

    def infer(self, views: Views) -> list[np.ndarray]:
        """Return the same list of tables, with each None replaced by that view's estimate."""
        observed = self._observed(views)
        codes = self._codes(observed)
        for index, decoder in enumerate(self._decoders):
            if index in observed:
                continue
            if decoder is None:
                raise RKMError(
                    f"View {index} has a precomputed kernel, so there are no rows to infer it "
                    "from. Fit on its rows, or pass it."
                )
            observed[index] = decoder(codes)
        return [observed[index] for index in range(len(views))]

    def _observed(self, views: Views) -> dict[int, np.ndarray]:
        """Return the tables of the views that are present by their index, after checking them."""
        check_is_fitted(self, "sigma2_")
        given = _present(views)
        if len(views) != len(self._columns) or not given:
            raise RKMError(
                f"The list has {len(views)} views, {len(given)} of them present. Pass the "
                f"{len(self._columns)} of fit in order, with None for some but not for all."
            )
        observed = {index: self._columns[index].check(values) for index, values in given.items()}
        check_paired(list(observed.values()))
        return observed

    def _codes(self, observed: dict[int, np.ndarray]) -> np.ndarray:
        """Return the hidden units that the observed views imply."""
        tables = list(observed.values())
        if len(observed) == len(self._columns):
            return self._projection(np.hstack(tables)) / np.sqrt(self.eigenvalues_)
        evidence = [self._evidence[index] for index in observed]
        if self._factors and len(observed) > 1:
            views, rho, hidden = self._factors
            views = [views[index] for index in observed]
            tables = [np.hstack(tables)]
            rows = np.hstack([view.rows for view in views])
            evidence = [fit_evidence(Mixture(views, rho), rows, hidden)]
        pull = sum(each.pull(table) for each, table in zip(evidence, tables, strict=True))
        precision = np.sum([each.precision for each in evidence], axis=0)
        return pull @ invert(precision, self._C)


def _present(views: Views) -> dict[int, ArrayLike]:
    if not isinstance(views, list | tuple):
        raise RKMError(
            f"The views came as one {type(views).__name__}. Pass a list with a table per view, "
            "such as [X1, X2]."
        )
    return {index: values for index, values in enumerate(views) if values is not None}
