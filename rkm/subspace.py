"""Weighted kernel PCA on explicit features.

Equation numbers are those of Pandey, Schreurs & Suykens (2020), with η = 1 and samples as rows.
Φ holds the centred features and D = diag(weights).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rkm.linalg import column_signs, top_eigenpairs, weighted_mean, weighted_scatter

# Eigenvalues below this share of the largest are rounding noise of float32 features.
RANK_TOLERANCE = 1e-10


class Subspace(NamedTuple):
    mean: Tensor  # (d,), the weighted feature mean
    interconnection: Tensor  # U: (d, s), with UᵀU = Λ
    eigenvalues: Tensor  # Λ: (s,), descending; zero where the features have no such direction

    def project(self, features: Tensor) -> Tensor:
        """Codes h = Λ⁻¹Uᵀφ (eq. 8), for training and new samples alike."""
        inverse = torch.where(self.eigenvalues > 0, 1 / self.eigenvalues, 0)
        return (features - self.mean) @ self.interconnection * inverse

    def lift(self, codes: Tensor) -> Tensor:
        """Centred features U h (eq. 7)."""
        return codes @ self.interconnection.T


def solve_dual(centred: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Λ and U from the n×n problem D K H = H Λ (eq. 6) and U = ΦᵀH (eq. 5)."""
    # With H = √D G this is the symmetric problem √D K √D G = G Λ.
    scaled = weights.sqrt()[:, None] * centred
    values, vectors = top_eigenpairs(scaled @ scaled.T, count)
    interconnection = scaled.T @ vectors
    return values, interconnection * column_signs(interconnection)


def solve_primal(centred: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The same Λ and U from the d×d problem ΦᵀDΦ Q = Q Λ, with U = Q √Λ."""
    values, vectors = top_eigenpairs(weighted_scatter(centred, weights), count)
    return values, vectors * values.clamp(min=0).sqrt()


def fit_subspace(features: Tensor, weights: Tensor, count: int) -> Subspace:
    """Solve the smaller of the two problems. The result is float64, on the CPU, with no gradient.

    The matrix is at most d×d, `eigh` makes the host wait on any device, and MPS has no float64.
    """
    features, weights = features.detach().cpu().double(), weights.cpu().double()
    if not features.isfinite().all():
        raise FloatingPointError("the encoder's features are not finite")
    mean = weighted_mean(features, weights)
    solve = solve_dual if len(features) < features.shape[1] else solve_primal
    values, interconnection = solve(features - mean, weights, count)
    real = values > RANK_TOLERANCE * values[0]
    return Subspace(mean, interconnection * real, values * real)


def objective(subspace: Subspace, features: Tensor, weights: Tensor) -> Tensor:
    """J of eq. 4, with the hidden units hᵢ = Dᵢᵢ Λ⁻¹Uᵀφᵢ of eq. 5. Zero at a solution."""
    hidden = weights[:, None] * subspace.project(features)
    pairing = ((features - subspace.mean) * subspace.lift(hidden)).sum()
    energy = (hidden.square() @ subspace.eigenvalues / weights).sum()
    return -pairing + energy / 2 + subspace.interconnection.square().sum() / 2
