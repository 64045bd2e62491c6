"""Weighted kernel PCA in the primal or the dual, on which every unsupervised machine is built."""

from typing import NamedTuple

import numpy as np

from rkm.machines.designs import Design, Projection, centre_gram, gram_matrix, moments
from rkm.machines.linalg import (
    check_count,
    check_eigen_memory,
    check_rank,
    chunks,
    positive_eigenpairs,
    signs,
)

ROUNDING = 10 * np.finfo(np.float64).eps
MEMORY_REMEDY = "Fit on a random subset of the rows and apply the fitted model to the rest."


class Components(NamedTuple):
    """The s principal components of N rows.

    Scores are coordinates along unit directions of feature space. They are Λ^½ times the hidden
    units h of a restricted kernel machine.
    """

    eigenvalues: np.ndarray  # (s,), descending
    projection: Projection  # maps any rows to their scores
    scores: np.ndarray  # (N, s), of the training rows
    to_mean: np.ndarray  # (N,): φ(xᵢ)ᵀ·mean(φ)
    squared_norms: np.ndarray  # (N,): ‖φ(xᵢ) − mean(φ)‖²


def fit_components(
    design: Design, rows: np.ndarray, count: int | None, weights: np.ndarray | None = None
) -> Components:
    """Find exactly `count` components or raise an error. None finds all above rounding noise."""
    used = len(rows) if weights is None else int(np.count_nonzero(weights))
    check_count(count, used - 1, f"centring leaves {used - 1} directions among {used} samples")
    if design.primal:
        check_count(count, design.width, f"the kernel has {design.width} feature(s) on this table")
    components = leading_components(design, rows, count, weights)
    check_rank(count, len(components.eigenvalues))
    return components


def leading_components(
    design: Design, rows: np.ndarray, count: int | None, weights: np.ndarray | None = None
) -> Components:
    """Find at most `count` components. Each one's largest training score is positive."""
    check_eigen_memory(design.width, count, MEMORY_REMEDY)
    weights = np.ones(len(rows)) if weights is None else weights
    solve = _primal if design.primal else _dual
    found = solve(design, rows, count, weights)
    # The scores fix the signs, since they are equal in the primal and the dual, and for
    # weighted and repeated rows.
    flips = signs(found.scores[weights > 0])
    projection = Projection(design, found.projection.coef * flips, found.projection.offset * flips)
    return found._replace(projection=projection, scores=found.scores * flips)


def _primal(design: Design, rows: np.ndarray, count: int | None, weights: np.ndarray) -> Components:
    """Solve Φ̃ᵀDΦ̃ = QΛQᵀ for the centred features Φ̃ and the diagonal D of weights."""
    mean, scatter = moments(design, rows, weights)
    noise = ROUNDING**2 * weights.sum() * (mean @ mean)
    values, axes = positive_eigenpairs(scatter, count, noise)
    scores = np.empty((len(rows), len(values)))
    to_mean, squared_norms = np.empty((2, len(rows)))
    for chunk in chunks(len(rows), design.width):
        centred = design(rows[chunk]) - mean
        scores[chunk] = centred @ axes
        to_mean[chunk] = centred @ mean + mean @ mean
        squared_norms[chunk] = np.square(centred).sum(1)
    return Components(
        values, Projection(design, axes, -mean @ axes), scores, to_mean, squared_norms
    )


def _dual(design: Design, rows: np.ndarray, count: int | None, weights: np.ndarray) -> Components:
    """Solve DK̃H = HΛ for the centred kernel matrix K̃, as √D K̃ √D = GΛGᵀ with H = √D G."""
    gram = gram_matrix(design, rows)
    shares = weights / weights.sum()
    root = np.sqrt(weights)
    noise = ROUNDING * weights @ np.abs(gram.diagonal())
    to_mean = centre_gram(gram, shares)
    squared_norms = gram.diagonal().copy()
    weighted = (weights != 1).any()
    if weighted:
        gram *= root
        gram *= root[:, None]
    values, vectors = positive_eigenpairs(gram, count, noise)
    del gram
    coef = root[:, None] * vectors / np.sqrt(values)
    coef -= shares[:, None] * coef.sum(0)
    projection = Projection(design, coef, -to_mean @ coef)
    # Dividing H by the weights would give the scores too, but not where one is zero or tiny.
    scores = projection(rows) if weighted else vectors * np.sqrt(values)
    return Components(values, projection, scores, to_mean, squared_norms)
