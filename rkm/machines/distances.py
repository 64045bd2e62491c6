"""Outliers by their distances to other rows (Ramaswamy, Rastogi & Shim 2000).

A nonlinear kernel bends even one Gaussian cloud into a curve, so its scores fit no ellipsoid.
Distances assume no shape.
"""

from collections.abc import Iterator
from math import ceil

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from rkm.machines.components import REMEDY
from rkm.machines.designs import Similarities, gram_matrix
from rkm.machines.memory import check_memory, chunks
from rkm.machines.outliers import REJECTED, deviations
from rkm.numerics.kernels import FORMULAS, Kernel
from rkm.utils.errors import RKMError

MAX_REFERENCES = 2000  # rows that all others are compared with, so that the time is linear in N
NEIGHBOUR = 5  # up to this many outliers side by side are still isolated
# In median distances between two rows: a row that lies nearer is not isolated, or not remote.
MIN_ISOLATION, MIN_REMOTENESS = 0.2, 1.5
ALWAYS_REMOTE = 2.5  # likewise; dense and sparse parts together can hide a clump in their spread
MIN_SPREAD = 0.05  # of log distances, for rows on a grid
EQUAL = 1e-6  # of a row's median distance; anything nearer is the row itself or a copy


def distance_inliers(
    kernel: Kernel, rows: np.ndarray, usable: np.ndarray, support_fraction: float
) -> np.ndarray:
    """Return the `usable` rows that are neither isolated nor remote.

    An isolated row is unusually far from its nearest neighbours. A clump of outliers has near
    neighbours, but is remote: unusually far from the nearest rows that are too many to be outliers.
    """
    chosen = np.flatnonzero(usable)
    references = chosen[:: ceil(len(chosen) / MAX_REFERENCES)]
    last = len(references) - 1
    beyond_outliers = min(max(NEIGHBOUR, ceil((1 - support_fraction) * len(references))), last)
    parts = []
    for block in _distances(kernel, rows, chosen, references):
        block.sort(axis=1)
        medians = np.median(block, axis=1)
        copies = (block <= EQUAL * medians[:, None]).sum(1)
        neighbours = np.minimum(copies + NEIGHBOUR - 1, last)
        to_neighbour = block[np.arange(len(block)), neighbours]
        parts.append(np.array([to_neighbour, block[:, beyond_outliers], medians]))
    isolation, remoteness, medians = np.hstack(parts)
    typical = np.median(medians)
    if not typical:
        raise RKMError(
            "robust=True has no scale to judge by, since most rows are equal. "
            "Remove the duplicate rows, and give their counts as sample_weight."
        )
    isolated = _unusual(isolation / typical, MIN_ISOLATION)
    remote = _unusual(remoteness / typical, MIN_REMOTENESS)
    remote |= remoteness / typical > ALWAYS_REMOTE
    inliers = usable.copy()
    inliers[chosen] = ~(isolated | remote)
    return inliers


def _unusual(distances: np.ndarray, minimum: float) -> np.ndarray:
    logs = np.log(distances + EQUAL)
    return (distances > minimum) & (deviations(logs, np.ones(len(logs)), MIN_SPREAD) > REJECTED)


def _distances(
    kernel: Kernel, rows: np.ndarray, chosen: np.ndarray, references: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the distances from blocks of the `chosen` rows to the `references`."""
    blocks = (chosen[chunk] for chunk in chunks(len(chosen), len(references)))
    if kernel.kind in FORMULAS:
        origin = np.median(rows[references], axis=0)
        for block in blocks:
            yield euclidean_distances(rows[block] - origin, rows[references] - origin)
        return
    check_memory(len(rows), len(rows), 1, REMEDY)
    gram = gram_matrix(Similarities(kernel, rows), rows)
    norms = gram.diagonal()
    # In the feature space of such a kernel all distant rows are equally far. The log undoes that.
    radial = np.allclose(norms, norms[0], atol=0) and gram.min() >= 0 and norms[0] > 0
    for block in blocks:
        products = gram[np.ix_(block, references)]
        if radial:
            squares = -np.log((products / norms[block, None]).clip(min=np.finfo(float).tiny))
        else:
            squares = norms[block, None] + norms[references] - 2 * products
        yield np.sqrt(squares.clip(min=0))
