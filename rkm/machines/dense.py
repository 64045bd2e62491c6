"""Symmetric products and Cholesky factors that are safe on large matrices.

With several threads, OpenBLAS 0.3.30 ends the process with a segmentation fault on a Cholesky
factor of 20,000 rows. Large factors go to torch instead, and so does AᵀA, which uses the same
symmetric update (syrk).
"""

import numpy as np
import torch
from scipy.linalg.lapack import dpotrf

from rkm.utils.errors import RKMError

MAX_OPENBLAS_SIZE = 10_000


def column_products(matrix: np.ndarray) -> np.ndarray:
    """AᵀA."""
    if matrix.shape[1] <= MAX_OPENBLAS_SIZE:
        return matrix.T @ matrix
    tensor = torch.from_numpy(matrix)
    return (tensor.T @ tensor).numpy()


def ridge_factor(symmetric: np.ndarray, ridge: float, remedy: str) -> np.ndarray:
    """The lower Cholesky factor of symmetric + ridge·I, in the memory of `symmetric`."""
    symmetric.flat[:: len(symmetric) + 1] += ridge
    # The transpose is the same matrix in the order that LAPACK can overwrite.
    factor = symmetric.T
    if len(factor) <= MAX_OPENBLAS_SIZE:
        factor, failed = dpotrf(factor, lower=True, overwrite_a=True)
    else:
        tensor, failed = torch.from_numpy(factor), torch.zeros((), dtype=torch.int32)
        torch.linalg.cholesky_ex(tensor, out=(tensor, failed))
    if failed:
        raise RKMError(
            f"The kernel matrix plus {ridge:g} on its diagonal is not positive definite. {remedy}"
        )
    return factor
