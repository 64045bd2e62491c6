"""The primal and the dual behind one interface.

A design turns rows into a matrix: their features Φ in the primal, their kernel values against
the training rows in the dual. Every fitted machine is an affine map of that matrix.
"""

from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple, Protocol

import numpy as np

from rkm.machines.linalg import chunks, column_products
from rkm.numerics.kernels import FORMULAS, Kernel, KernelChoice, mean_squared_distance
from rkm.utils.errors import RKMError

# This is loose enough for a kernel matrix that was computed in float32.
SYMMETRY_TOLERANCE = 1e-5
FAR = 1000  # Values that lie this many times their range from the origin lose digits.


class Design(Protocol):
    """A map from rows to a matrix of `width` columns, in the primal or in the dual."""

    primal: bool
    width: int

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Return a matrix of shape (len(rows), width). It may be a view of `rows`."""


class Features:
    """The primal design: the explicit features of a linear or polynomial kernel."""

    primal = True

    def __init__(self, kernel: Kernel, n_columns: int) -> None:
        self.kernel = kernel
        self.width = int(kernel.dimension(n_columns))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.kernel.features(rows)


class Similarities:
    """The dual design: kernel values against the training rows, or those at indices `chosen`.

    With `centred`, the caller promises that its model ignores a shift of all features.
    """

    primal = False

    def __init__(
        self,
        kernel: Kernel,
        training: np.ndarray,
        chosen: np.ndarray | slice = slice(None),
        centred: bool = False,
    ) -> None:
        self.kernel = kernel
        self.chosen = chosen
        self.width = len(training[chosen])
        if kernel.kind == "precomputed":
            if training.shape[0] != training.shape[1]:
                raise RKMError(
                    f"kernel='precomputed' needs the square kernel matrix of the training rows, "
                    f"not shape {training.shape}. Pass that matrix, or choose another kernel."
                )
            return
        # Far from the origin, inner products would cancel the digits that tell rows apart.
        shifts = kernel.kind == "rbf" or (centred and kernel.kind == "linear")
        self.origin = np.median(thin_out(training[chosen]), 0) if shifts else 0.0
        self.rows = training[chosen] - self.origin

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.kernel.kind == "precomputed":
            return rows[:, self.chosen]
        return self.kernel(rows - self.origin, self.rows)


@dataclass(frozen=True)
class Projection:
    """The map rows ↦ design(rows) · coef + offset, which is computed in chunks of rows."""

    design: Design
    coef: np.ndarray
    offset: np.ndarray | float = 0.0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        result = np.empty((len(rows), *self.coef.shape[1:]))
        for chunk in chunks(len(rows), max(self.design.width, rows.shape[1])):
            result[chunk] = self.design(rows[chunk]) @ self.coef + self.offset
        return result

    def then(self, matrix: np.ndarray) -> "Projection":
        """Return this map followed by a product with `matrix`."""
        offset = np.broadcast_to(self.offset, len(matrix))
        return Projection(self.design, self.coef @ matrix, offset @ matrix)


def thin_out(rows: np.ndarray) -> np.ndarray:
    """Return at most 100 evenly spaced rows, which are enough to tell where a table lies."""
    return rows[:: ceil(len(rows) / 100)]


def make_kernel(
    estimator: Any,
    kind: KernelChoice,
    sigma2: float | None,
    rows: np.ndarray,
    weights: np.ndarray | None = None,
) -> Kernel:
    """Return a kernel with the estimator's degree and coef0. Only an RBF kernel has a width."""
    width = float(sigma2 or mean_squared_distance(rows, weights)) if kind == "rbf" else None
    return Kernel(kind, width, estimator.degree, estimator.coef0)


def smaller_design(kernel: Kernel, training: np.ndarray) -> Design:
    """Return the primal design if it has fewer features than there are rows, or else the dual."""
    count, n_columns = training.shape
    if kernel.dimension(n_columns) < count:
        return Features(kernel, n_columns)
    return Similarities(kernel, training, centred=True)


def gram_matrix(design: Design, training: np.ndarray) -> np.ndarray:
    """Return a dual design's matrix on its own training rows, with no temporary of that size."""
    gram = np.empty((len(training), len(training)))
    if isinstance(design, Similarities) and design.kernel.kind in FORMULAS:
        # These kernels are symmetric, so only half of the values are computed.
        for chunk in chunks(*gram.shape):
            block = design.kernel(design.rows[chunk], design.rows[: chunk.stop])
            gram[chunk, : chunk.stop] = block
            gram[: chunk.start, chunk] = block[:, : chunk.start].T
        if design.kernel.kind == "rbf":
            np.fill_diagonal(gram, 1)
        return gram
    for chunk in chunks(*gram.shape):
        gram[chunk] = design(training[chunk])
    # Only a symmetric matrix gives the same product with a random vector from either side.
    probe = np.random.default_rng(0).standard_normal(len(gram))
    right, left = gram @ probe, probe @ gram
    if np.abs(right - left).max() > SYMMETRY_TOLERANCE * np.abs(right).max():
        raise RKMError(
            "The kernel matrix of the training rows is not symmetric. Make k(x, z) equal k(z, x), "
            "or use KernelSVD, which accepts asymmetric kernels."
        )
    return gram


def centre_gram(gram: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Centre K in place, as PKPᵀ with P = I − 1mᵀ for the rows' `shares` m, and return Km."""
    means = gram @ shares
    gram -= means
    gram -= (means - shares @ means)[:, None]
    return means


def expansion(design: Design, training: np.ndarray, dual_coef: np.ndarray) -> Projection:
    """Return the map x ↦ k(x)ᵀ·dual_coef, which the primal reaches through Φᵀ·dual_coef."""
    if not design.primal:
        return Projection(design, dual_coef)
    slices = chunks(len(training), design.width)
    coef = sum(design(training[chunk]).T @ dual_coef[chunk] for chunk in slices)
    return Projection(design, np.asarray(coef))


class Moments(NamedTuple):
    mean: np.ndarray
    scatter: np.ndarray  # the weighted sum of outer products about the mean


def moments(
    design: Design, rows: np.ndarray, weights: np.ndarray, beside: np.ndarray | None = None
) -> Moments:
    """Return the weighted moments of the features, with the columns `beside` appended.

    The moments of each chunk are combined, so that the features are never held whole.
    """
    beside = np.empty((len(rows), 0)) if beside is None else beside
    width = design.width + beside.shape[1]
    scatter = np.zeros((width, width))
    means, totals = [], []
    for chunk in chunks(len(rows), max(width, rows.shape[1])):
        total = weights[chunk].sum()
        if total:
            block = np.hstack([design(rows[chunk]), beside[chunk]])
            means.append(weights[chunk] @ block / total)
            totals.append(total)
            block -= means[-1]
            block *= np.sqrt(weights[chunk])[:, None]
            scatter += column_products(block)
    mean = np.average(means, axis=0, weights=totals)
    between = (np.array(means) - mean) * np.sqrt(totals)[:, None]
    scatter += column_products(between)
    return Moments(mean, scatter)
