"""The primal and the dual behind one interface.

A design turns rows into a matrix: their features Φ in the primal, their kernel values against
the training rows in the dual. Every fitted machine is an affine map of that matrix.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rkm.machines.linalg import chunks, column_products
from rkm.numerics.kernels import FORMULAS, Kernel, KernelChoice, mean_squared_distance
from rkm.utils.errors import RKMError

# Loose enough for a kernel matrix that was computed in float32.
SYMMETRY_TOLERANCE = 1e-5
FAR = 1000  # times their range: the distance from the origin at which values lose digits


class Design(Protocol):
    primal: bool
    width: int

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """len(rows) × width. It may be a view of `rows`."""


class Features:
    primal = True

    def __init__(self, kernel: Kernel, n_columns: int) -> None:
        self.kernel, self.width = kernel, int(kernel.dimension(n_columns))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.kernel.features(rows)


class Similarities:
    """Kernel values against the training rows, or against those at the indices `chosen`."""

    primal = False

    def __init__(
        self,
        kernel: Kernel,
        training: np.ndarray,
        chosen: np.ndarray | slice = slice(None),
        centred: bool = False,
    ) -> None:
        """`centred` promises that the model ignores a shift of all features."""
        self.kernel, self.chosen = kernel, chosen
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
        self.origin = np.median(training[chosen][:: -(-self.width // 100)], 0) if shifts else 0.0
        self.rows = training[chosen] - self.origin

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.kernel.kind == "precomputed":
            return rows[:, self.chosen]
        return self.kernel(rows - self.origin, self.rows)


@dataclass(frozen=True)
class Projection:
    """rows ↦ design(rows) · coef + offset, in chunks."""

    design: Design
    coef: np.ndarray
    offset: np.ndarray | float = 0.0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        result = np.empty((len(rows), *self.coef.shape[1:]))
        for chunk in chunks(len(rows), max(self.design.width, rows.shape[1])):
            result[chunk] = self.design(rows[chunk]) @ self.coef + self.offset
        return result

    def then(self, matrix: np.ndarray) -> "Projection":
        """This map, followed by a product with `matrix`."""
        offset = np.broadcast_to(self.offset, len(matrix))
        return Projection(self.design, self.coef @ matrix, offset @ matrix)


def make_kernel(
    estimator: Any,
    kind: KernelChoice,
    sigma2: float | None,
    rows: np.ndarray,
    weights: np.ndarray | None = None,
) -> Kernel:
    """A kernel with the estimator's degree and coef0. Only an RBF kernel keeps a width."""
    width = float(sigma2 or mean_squared_distance(rows, weights)) if kind == "rbf" else None
    return Kernel(kind, width, estimator.degree, estimator.coef0)


def smaller_design(kernel: Kernel, training: np.ndarray) -> Design:
    """The primal if it has fewer features than there are rows, and otherwise the dual."""
    count, n_columns = training.shape
    if kernel.dimension(n_columns) < count:
        return Features(kernel, n_columns)
    return Similarities(kernel, training, centred=True)


def gram_matrix(design: Design, training: np.ndarray) -> np.ndarray:
    """A dual design on its own training rows, built with no temporary of that size."""
    gram = np.empty((len(training), len(training)))
    if isinstance(design, Similarities) and design.kernel.kind in FORMULAS:
        # Symmetric by form, so half the values are enough.
        for chunk in chunks(*gram.shape):
            block = design.kernel(design.rows[chunk], design.rows[: chunk.stop])
            gram[chunk, : chunk.stop] = block
            gram[: chunk.start, chunk] = block[:, : chunk.start].T
        if design.kernel.kind == "rbf":
            np.fill_diagonal(gram, 1)
        return gram
    for chunk in chunks(*gram.shape):
        gram[chunk] = design(training[chunk])
    # A symmetric matrix has one product with a vector from either side, and others almost never.
    probe = np.random.default_rng(0).standard_normal(len(gram))
    right, left = gram @ probe, probe @ gram
    if np.abs(right - left).max() > SYMMETRY_TOLERANCE * np.abs(right).max():
        raise RKMError(
            "The kernel matrix of the training rows is not symmetric. Make k(x, z) equal k(z, x), "
            "or use KernelSVD, which accepts asymmetric kernels."
        )
    return gram


def centre_gram(gram: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Overwrite K with PKPᵀ for P = I − 1mᵀ and m = shares. Returns Km."""
    means = gram @ shares
    gram -= means
    gram -= (means - shares @ means)[:, None]
    return means


def expansion(design: Design, training: np.ndarray, dual_coef: np.ndarray) -> Projection:
    """x ↦ k(x)ᵀ·dual_coef, which the primal reaches through Φᵀ·dual_coef."""
    if not design.primal:
        return Projection(design, dual_coef)
    parts = (design(training[c]).T @ dual_coef[c] for c in chunks(len(training), design.width))
    return Projection(design, np.asarray(sum(parts)))


class Moments(NamedTuple):
    mean: np.ndarray
    scatter: np.ndarray  # about the mean, weighted


def moments(
    design: Design, rows: np.ndarray, weights: np.ndarray, beside: np.ndarray | None = None
) -> Moments:
    """Of the features, with the columns `beside` appended. One pass; Φ is never held whole."""
    beside = np.empty((len(rows), 0)) if beside is None else beside
    width = design.width + beside.shape[1]
    scatter, means, totals = np.zeros((width, width)), [], []
    for chunk in chunks(len(rows), max(width, rows.shape[1])):
        if total := weights[chunk].sum():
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
