"""Weighted moments and eigenpairs. Samples are rows; callers pass float64."""

import torch
from torch import Tensor


def weighted_mean(rows: Tensor, weights: Tensor) -> Tensor:
    return weights @ rows / weights.sum()


def weighted_scatter(centred: Tensor, weights: Tensor) -> Tensor:
    """Φᵀ D Φ, with D = diag(weights)."""
    return (centred.T * weights) @ centred


def column_signs(vectors: Tensor) -> Tensor:
    """The ±1 per column that makes its entry of largest magnitude positive."""
    peaks = vectors.gather(0, vectors.abs().argmax(0, keepdim=True))[0]
    return torch.ones_like(peaks).copysign(peaks)


def top_eigenpairs(symmetric: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues, descending, and their eigenvectors as columns with fixed signs."""
    values, vectors = torch.linalg.eigh(symmetric)
    vectors = vectors[:, -count:].flip(1)
    return values[-count:].flip(0), vectors * column_signs(vectors)


def symmetric_root(covariance: Tensor) -> Tensor:
    """The symmetric A with A A = covariance. Singular input is fine."""
    values, vectors = torch.linalg.eigh(covariance)
    return (vectors * values.clamp(min=0).sqrt()) @ vectors.T
