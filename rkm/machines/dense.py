"""The two dense operations whose SciPy and NumPy forms are unsafe on large matrices.

Both rest on OpenBLAS's threaded syrk. In release 0.3.30 a Cholesky factor of 20,000 rows ends
the process with a segmentation fault, so large matrices go to torch instead.
"""

import numpy as np
import torch
from scipy.linalg.lapack import dpotrf

from rkm.errors import RKMError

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
