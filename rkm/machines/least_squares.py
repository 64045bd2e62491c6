"""Solving the LS-SVM, min ½‖w‖² + (C/2)∑vᵢeᵢ² for errors e and weights v.

It is solved in the dual, or in the primal on explicit features. For a large table those can be the
Nyström features of a few landmark rows, which gives the fixed-size LS-SVM.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.lapack import dtrtri

from rkm.machines.designs import FAR, Design, Projection, Similarities, gram_matrix, moments
from rkm.machines.linalg import (
    check_eigen_memory,
    check_memory,
    check_rank,
    chunks,
    positive_eigenpairs,
    ridge_factor,
)
from rkm.numerics.kernels import Kernel
from rkm.utils.errors import RKMError

SWAPS_PER_LANDMARK = 5  # More spread the landmarks further, and each costs a kernel matrix.


class Solution(NamedTuple):
    predictor: Projection
    residuals: np.ndarray  # (N, outputs)
    loo_residuals: np.ndarray | None  # the leave-one-out residuals, if they were asked for


def solve(
    design: Design,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    C: float,
    leave_one_out: bool = False,
) -> Solution:
    """Fit every column of `targets`, with one factorisation for all of them."""
    if design.primal:
        check_memory(design.width, design.width, 3, "Set n_landmarks to a few thousand at most.")
        return _primal(design, rows, targets, weights, C, leave_one_out)
    check_memory(len(rows), len(rows), 1, "Set n_landmarks, say to 2000, or fit on fewer rows.")
    return _dual(design, rows, targets, weights, C, leave_one_out)


def _factor(symmetric: np.ndarray, C: float) -> np.ndarray:
    remedy = f"Lower C={C:g}, scale the columns, or use a positive semi-definite kernel."
    return ridge_factor(symmetric, 1 / C, remedy)


class DualSystem:
    """The matrix √D K √D + I/C, factored once in the memory of `gram`, which holds K.

    D is the diagonal of weights. Unlike the usual K + D⁻¹/C, this form admits weights of zero.
    """

    def __init__(self, gram: np.ndarray, weights: np.ndarray, C: float) -> None:
        self.root = np.sqrt(weights)
        self.C = C
        if (weights != 1).any():
            gram *= self.root
            gram *= self.root[:, None]
        self.factor = _factor(gram, C)
        self.border = cho_solve((self.factor, True), self.root, check_finite=False)

    def solve(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the dual coefficients α and the intercept b."""
        root = self.root[:, None]
        intercept = self.border @ (root * targets) / (self.border @ self.root)
        scaled = cho_solve((self.factor, True), root * (targets - intercept), check_finite=False)
        return root * scaled, intercept

    def slack(self) -> np.ndarray:
        """Return one minus each row's leverage. This overwrites the factor."""
        inverse, _ = dtrtri(self.factor, lower=True, overwrite_c=True)
        diagonal = np.einsum("ij,ij->j", inverse, inverse)
        return (diagonal - self.border**2 / (self.border @ self.root)) / self.C


def _dual(
    design: Design, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, C: float, loo: bool
) -> Solution:
    system = DualSystem(gram_matrix(design, rows), weights, C)
    predictor = Projection(design, *system.solve(targets))
    unused = weights == 0
    residuals = predictor.coef / (C * np.where(unused, 1, weights))[:, None]
    if unused.any():
        residuals[unused] = targets[unused] - predictor(rows[unused])
    loo_residuals = residuals / system.slack()[:, None] if loo else None
    return Solution(predictor, residuals, loo_residuals)


def _primal(
    design: Design, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, C: float, loo: bool
) -> Solution:
    """Solve (Φ̃ᵀDΦ̃ + I/C)w = Φ̃ᵀDỹ for the centred features Φ̃ and targets ỹ."""
    size = design.width
    means, scatter = moments(design, rows, weights, beside=targets)
    factor = _factor(scatter[:size, :size].copy(), C)
    coef = cho_solve((factor, True), scatter[:size, size:])
    predictor = _fold_whitening(Projection(design, coef, means[size:] - means[:size] @ coef))
    residuals = targets - predictor(rows)
    if not loo:
        return Solution(predictor, residuals, None)
    leverage = np.full(len(rows), 1 / weights.sum())
    for chunk in chunks(len(rows), size):
        centred = design(rows[chunk]) - means[:size]
        leverage[chunk] += np.square(solve_triangular(factor, centred.T, lower=True)).sum(0)
    return Solution(predictor, residuals, residuals / (1 - weights * leverage)[:, None])


class Nystroem:
    """The primal design φ(x) = S^(−½)Uᵀk_Z(x), for landmarks Z with kernel matrix USUᵀ."""

    primal = True

    def __init__(self, kernel: Kernel, training: np.ndarray, landmarks: np.ndarray) -> None:
        # The landmarks' span depends on the origin, so that moves only where digits would be lost.
        rows = training[landmarks]
        far = abs(rows.mean(0)).max() > FAR * np.ptp(rows, axis=0).max() > 0
        self.similarities = Similarities(kernel, training, landmarks, centred=far)
        gram = gram_matrix(self.similarities, rows)
        values, vectors = positive_eigenpairs(gram, None)
        check_rank(None, len(values))
        self.whitening = vectors / np.sqrt(values)
        self.width = len(values)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.similarities(rows) @ self.whitening


def _fold_whitening(projection: Projection) -> Projection:
    """Multiply a Nyström design's whitening into the coefficients, so that no row pays for it."""
    design = projection.design
    if not isinstance(design, Nystroem):
        return projection
    return Projection(design.similarities, design.whitening @ projection.coef, projection.offset)


def choose_landmarks(
    kernel: Kernel,
    rows: np.ndarray,
    candidates: np.ndarray,
    count: int,
    selection: str,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Return `count` of the row indices `candidates`, sorted, by "uniform" or "entropy"."""
    if count > len(candidates):
        raise RKMError(
            f"n_landmarks={count} exceeds the {len(candidates)} samples with a weight above zero. "
            "Lower it, or pass None for the exact model."
        )
    check_eigen_memory(count, None, f"Lower n_landmarks={count} to a few thousand.")
    order = rng.permutation(candidates)
    chosen, rest = order[:count], order[count:]
    if selection == "entropy" and len(rest):
        for _ in range(SWAPS_PER_LANDMARK):
            rng.shuffle(rest)
            _raise_entropy(kernel, rows, chosen, rest[:count], rng)
    return np.sort(chosen)


def _raise_entropy(
    kernel: Kernel,
    rows: np.ndarray,
    chosen: np.ndarray,
    others: np.ndarray,
    rng: np.random.RandomState,
) -> None:
    """Swap each other row with a random landmark, in place, if that lowers their kernel's sum."""
    pool = np.concatenate([chosen, others])
    gram = gram_matrix(Similarities(kernel, rows, pool), rows[pool])
    totals = gram[:, : len(chosen)].sum(1)
    for old, slot in zip(rng.permutation(len(chosen)), range(len(others)), strict=False):
        new = len(chosen) + slot
        added = 2 * (totals[new] - gram[new, old]) + gram[new, new]
        removed = 2 * totals[old] - gram[old, old]
        if added < removed:
            totals += gram[new] - gram[old]
            chosen[old], others[slot] = others[slot], chosen[old]
