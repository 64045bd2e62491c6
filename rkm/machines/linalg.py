"""Linear algebra on NumPy matrices that may fill the memory.

A problem that cannot fit is refused before anything is allocated, and other work is cut into
chunks of rows. Eigenproblems go to the solver that Gen-RKM uses too, in `rkm.numerics.linalg`.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.linalg.lapack import dpotrf
from sklearn.utils import gen_batches

from rkm.numerics import linalg
from rkm.numerics.subspace import RANK_TOLERANCE
from rkm.utils.errors import RKMError
from rkm.utils.memory import check_room

CHUNK_VALUES = 2**21  # A chunk of this many values takes 16 MB.
MIN_CHUNK_ROWS = 256  # Matrix products slow down on fewer rows.

# With several threads, OpenBLAS 0.3.30 ends the process with a segmentation fault on a Cholesky
# factor of 20,000 rows. So factors above this size go to torch instead, and so does AᵀA, which uses
# the same symmetric update (syrk).
MAX_OPENBLAS_SIZE = 10_000


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    """Return consecutive slices of rows, each small enough for a temporary of this width."""
    return gen_batches(n_rows, max(CHUNK_VALUES // max(width, 1), MIN_CHUNK_ROWS))


def check_memory(n_rows: int, n_columns: int, copies: int, remedy: str) -> None:
    """Refuse, before any is allocated, float64 matrices that would not fit together."""
    what = f"to solve a {n_rows:,} × {n_columns:,} matrix"
    check_room(8 * int(n_rows) * int(n_columns) * copies, what, remedy)


def column_products(matrix: np.ndarray) -> np.ndarray:
    """Return AᵀA for the matrix A."""
    if matrix.shape[1] <= MAX_OPENBLAS_SIZE:
        return matrix.T @ matrix
    tensor = torch.from_numpy(matrix)
    return (tensor.T @ tensor).numpy()


def ridge_factor(symmetric: np.ndarray, ridge: float, remedy: str) -> np.ndarray:
    """Return the lower Cholesky factor of symmetric + ridge·I. This overwrites `symmetric`."""
    symmetric.flat[:: len(symmetric) + 1] += ridge
    # The transpose is the same matrix in the order that LAPACK can overwrite.
    factor = symmetric.T
    if len(factor) <= MAX_OPENBLAS_SIZE:
        factor, failed = dpotrf(factor, lower=True, overwrite_a=True)
    else:
        tensor = torch.from_numpy(factor)
        failed = torch.zeros((), dtype=torch.int32)
        torch.linalg.cholesky_ex(tensor, out=(tensor, failed))
    if failed:
        raise RKMError(
            f"The kernel matrix plus {ridge:g} on its diagonal is not positive definite. {remedy}"
        )
    return factor


def check_eigen_memory(size: int, count: int | None, remedy: str) -> None:
    """Refuse to find `count` eigenpairs, or all for None, if that would not fit in memory."""
    # A partial solver may copy the matrix; a full one adds its workspace and N × N results.
    check_memory(size, size, 2 if linalg.is_truncated(size, count or size) else 6, remedy)


def signs(columns: np.ndarray) -> np.ndarray:
    """Return the ±1 for each column that makes its entry of largest magnitude positive."""
    return linalg.column_signs(torch.from_numpy(columns)).numpy()


def eigenpairs(symmetric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues, descending, and their eigenvectors as columns."""
    values, vectors = linalg.top_eigenpairs(torch.from_numpy(symmetric), count)
    return values.numpy(), vectors.numpy()


def positive_eigenpairs(
    symmetric: np.ndarray, count: int | None, noise: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the top eigenpairs above rounding noise: at most `count`, or all for None."""
    values, vectors = eigenpairs(symmetric, min(count or len(symmetric), len(symmetric)))
    rank = np.count_nonzero(values > max(RANK_TOLERANCE * values[0], noise))
    return values[:rank], vectors[:, :rank]


def singular_triplets(
    matrix: np.ndarray, count: int | None, noise: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return U, Σ and V for singular values above `noise`, by the smaller eigenproblem."""
    wide = matrix.shape[0] < matrix.shape[1]
    tall = matrix.T if wide else matrix
    _, short = positive_eigenpairs(column_products(tall), count, noise**2)
    # Squaring cost the small values half their digits; this thin SVD restores them.
    long, values, turn = np.linalg.svd(tall @ short, full_matrices=False)
    left, right = (short @ turn.T, long) if wide else (long, short @ turn.T)
    flips = signs(left)
    return left * flips, values, right * flips


def check_count(count: int | None, limit: int, cause: str) -> None:
    """Refuse more components than `limit`. None asks for all, which must be at least one."""
    if limit < 1:
        raise RKMError(
            f"There is no component to find: {cause}. Pass rows that differ from each other, "
            "or a kernel that tells them apart."
        )
    if count is not None and count > limit:
        raise RKMError(
            f"n_components={count} is impossible: {cause}. Lower n_components to {limit} or less."
        )


def check_rank(count: int | None, rank: int) -> None:
    """Refuse more components than the rank of the kernel matrix."""
    check_count(count, rank, f"the kernel matrix of these rows has rank {rank}")
