"""Weighted moments, and the eigensolver that all models share. Samples are rows, in float64."""

import numpy as np
import torch
from torch import Tensor

# Up to this many rows a full decomposition takes milliseconds.
MAX_FULL_SIZE = 500
# Lanczos and LAPACK's partial solver are quicker for up to these shares of the spectrum.
LANCZOS_SHARE = 0.02
PARTIAL_SHARE = 0.2


def weighted_mean(rows: Tensor, weights: Tensor) -> Tensor:
    return weights @ rows / weights.sum()


def weighted_scatter(centred: Tensor, weights: Tensor) -> Tensor:
    """Return Φᵀ D Φ for the centred rows Φ and D = diag(weights)."""
    return (centred.T * weights) @ centred


def column_signs(vectors: Tensor) -> Tensor:
    """Return the ±1 per column that makes its entry of largest magnitude positive."""
    peaks = vectors.gather(0, vectors.abs().argmax(0, keepdim=True))[0]
    return torch.ones_like(peaks).copysign(peaks)


def top_eigenpairs(
    symmetric: Tensor, count: int, fixed_signs: bool = True
) -> tuple[Tensor, Tensor]:
    """Return the largest eigenvalues, descending, and their eigenvectors as columns.

    With `fixed_signs`, each eigenvector's entry of largest magnitude is positive.
    """
    pairs = None
    if is_truncated(len(symmetric), count) and symmetric.is_cpu and not symmetric.requires_grad:
        pairs = _truncated_eigenpairs(symmetric.numpy(), count)
    values, vectors = map(torch.from_numpy, pairs) if pairs else torch.linalg.eigh(symmetric)
    vectors = vectors[:, -count:].flip(1)
    if fixed_signs:
        vectors = vectors * column_signs(vectors)
    return values[-count:].flip(0), vectors


def is_truncated(size: int, count: int) -> bool:
    """Return whether `top_eigenpairs` leaves the rest of the spectrum uncomputed."""
    return size > MAX_FULL_SIZE and count <= PARTIAL_SHARE * size


def _truncated_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the top pairs in ascending order, or None if they need a full decomposition."""
    from scipy.linalg import eigh

    size = len(matrix)
    pairs = _lanczos(matrix, count) if count <= LANCZOS_SHARE * size else None
    if pairs:
        return pairs
    values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1))
    # LAPACK may return too few pairs when the subset ends among equal eigenvalues.
    return (values, vectors) if len(values) == count else None


def _lanczos(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return ARPACK's top pairs, or None if it is slow to converge or has passed one over."""
    from scipy.linalg import get_blas_funcs
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    size = len(matrix)
    # Memory traffic bounds the product, and symv reads one triangle only.
    columns = np.asfortranarray(matrix.T)
    symv, gemv = get_blas_funcs(("symv", "gemv"), (columns,))
    first_start, start = np.random.default_rng(0).standard_normal((2, size)).astype(matrix.dtype)

    def search(
        known: np.ndarray, wanted: int, start: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the top pairs once the directions `known` are given eigenvalue zero."""

        def product(vector: np.ndarray) -> np.ndarray:
            image = symv(1.0, columns, vector)
            if known.size:
                # This uses SciPy's BLAS too, since NumPy's threads would compete with it.
                image -= gemv(1.0, known, gemv(1.0, known, image, trans=1))
            return image

        operator = LinearOperator(matrix.shape, product, dtype=matrix.dtype)
        basis = 2 * wanted + 14
        # A direct solver costs about as much as size / 2 products.
        restarts = max(size // (2 * basis), 5)
        return eigsh(
            operator, wanted, which="LA", v0=start, ncv=basis, maxiter=restarts, tol=tolerance
        )

    try:
        values, vectors = search(np.empty((size, 0)), count, first_start, 1e-10)
        if count == 1:
            return values, vectors
        # One start vector can miss copies of a repeated eigenvalue, so look again from another,
        # only as precisely as it takes. A missed copy of the last value found would not matter.
        for tolerance in (3e-2, 1e-2, 3e-3, 1e-3, 1e-5, 1e-10):
            (following,), start = search(np.asfortranarray(vectors), 1, start.ravel(), tolerance)
            if following > values[0]:
                break
            if following + tolerance * abs(following) < values[1]:
                return values, vectors
    except ArpackError:
        pass
    return None


def symmetric_root(covariance: Tensor) -> Tensor:
    """Return the symmetric A with A A = covariance. The covariance may be singular."""
    values, vectors = torch.linalg.eigh(covariance)
    return (vectors * values.clamp(min=0).sqrt()) @ vectors.T
