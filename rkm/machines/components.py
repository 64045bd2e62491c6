"""Weighted kernel PCA in the primal or the dual: the solver under every unsupervised machine."""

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
REMEDY = "Fit on a random subset of the rows and apply the fitted model to the rest."


class Components(NamedTuple):
    """Scores are coordinates along unit directions of feature space: Λ^½ times the codes h."""

    eigenvalues: np.ndarray  # (s,)
    projection: Projection  # rows to scores
    scores: np.ndarray  # (N, s), of the training rows
    to_mean: np.ndarray  # (N,), φ(xᵢ)ᵀ·mean(φ)
    spread: np.ndarray  # (N,), ‖φ(xᵢ) − mean(φ)‖²


def fit_components(
    design: Design, rows: np.ndarray, count: int | None, weights: np.ndarray | None = None
) -> Components:
    """Exactly `count` components, or all above rounding noise for None."""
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
    """At most `count` components. Each one's largest training score is positive."""
    check_eigen_memory(design.width, count, REMEDY)
    weights = np.ones(len(rows)) if weights is None else weights
    found = (_primal if design.primal else _dual)(design, rows, count, weights)
    # The scores fix the signs because primal and dual, weighted and repeated rows share them.
    flips = signs(found.scores[weights > 0])
    projection = Projection(design, found.projection.coef * flips, found.projection.offset * flips)
    return found._replace(projection=projection, scores=found.scores * flips)


def _primal(design: Design, rows: np.ndarray, count: int | None, weights: np.ndarray) -> Components:
    """Φ̃ᵀDΦ̃ = QΛQᵀ."""
    mean, scatter = moments(design, rows, weights)
    values, axes = positive_eigenpairs(scatter, count, ROUNDING**2 * weights.sum() * (mean @ mean))
    scores, (to_mean, spread) = np.empty((len(rows), len(values))), np.empty((2, len(rows)))
    for chunk in chunks(len(rows), design.width):
        centred = design(rows[chunk]) - mean
        scores[chunk] = centred @ axes
        to_mean[chunk] = centred @ mean + mean @ mean
        spread[chunk] = np.square(centred).sum(1)
    return Components(values, Projection(design, axes, -mean @ axes), scores, to_mean, spread)


def _dual(design: Design, rows: np.ndarray, count: int | None, weights: np.ndarray) -> Components:
    """√D K̃ √D = GΛGᵀ and H = √D G, the symmetric form of DK̃H = HΛ."""
    gram, shares, root = gram_matrix(design, rows), weights / weights.sum(), np.sqrt(weights)
    noise = ROUNDING * weights @ np.abs(gram.diagonal())
    to_mean = centre_gram(gram, shares)
    spread = gram.diagonal().copy()
    weighted = (weights != 1).any()
    if weighted:
        gram *= root
        gram *= root[:, None]
    values, vectors = positive_eigenpairs(gram, count, noise)
    del gram
    coef = root[:, None] * vectors / np.sqrt(values)
    coef -= shares[:, None] * coef.sum(0)
    projection = Projection(design, coef, -to_mean @ coef)
    # H/v would give the scores too, but not where a weight is zero or tiny.
    scores = projection(rows) if weighted else vectors * np.sqrt(values)
    return Components(values, projection, scores, to_mean, spread)
