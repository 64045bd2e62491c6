"""Weighted kernel PCA on explicit features.

Equation numbers are those of Pandey, Schreurs & Suykens (2020), with η = 1 and samples as rows.
Φ holds the centred features, (n, d), and D = diag(weights). `count` is the subspace's dimension s.
"""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from rkm.numerics.linalg import column_signs, top_eigenpairs, weighted_mean, weighted_scatter

# Eigenvalues below this share of the largest are the rounding noise of float32 features.
RANK_TOLERANCE = 1e-10
# This share of the eigenvalues' sum is added to each, so that a flat batch loses no basis vector.
SHIFT = 1e-6


class Subspace(NamedTuple):
    """A solution. An eigenvalue is zero where the features have no such direction."""

    mean: Tensor  # (d,), the weighted mean of the features
    interconnection: Tensor  # U: (d, s), with UᵀU = Λ
    eigenvalues: Tensor  # Λ: (s,), descending

    def project(self, features: Tensor) -> Tensor:
        """Return the codes h = Λ⁻¹Uᵀφ (eq. 8), for training and new samples alike."""
        inverse = torch.where(self.eigenvalues > 0, 1 / self.eigenvalues, 0)
        return (features - self.mean) @ self.interconnection * inverse

    def lift(self, codes: Tensor) -> Tensor:
        """Return the centred features U h (eq. 7)."""
        return codes @ self.interconnection.T


class Moments(NamedTuple):
    """All that the primal problem needs to know of any number of rows, in float64."""

    weight: Tensor  # the sum of the weights
    mean: Tensor
    scatter: Tensor  # ΦᵀDΦ

    @classmethod
    def of(cls, features: Tensor, weights: Tensor) -> "Moments":
        features, weights = _as_float64(features, weights)
        mean = weighted_mean(features, weights)
        return cls(weights.sum(), mean, weighted_scatter(features - mean, weights))

    @classmethod
    def combined(cls, parts: Iterable["Moments"]) -> "Moments":
        """Return the moments of all the parts' rows, holding only one part at a time."""
        return reduce(cls._merged, parts)

    def solve(self, count: int) -> Subspace:
        return _without_noise(self.mean, *solve_primal(self.scatter, count))

    def _merged(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        mean = self.mean.lerp(other.mean, other.weight / weight)
        return Moments(weight, mean, self._scatter_about(mean) + other._scatter_about(mean))

    def _scatter_about(self, centre: Tensor) -> Tensor:
        """Move the scatter to another centre. Sums of raw squares would lose digits."""
        offset = self.mean - centre
        return self.scatter + self.weight * torch.outer(offset, offset)


def solve_dual(centred: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return Λ and U from the n×n problem D K H = H Λ (eq. 6) and U = ΦᵀH (eq. 5)."""
    # With H = √D G this is the symmetric problem √D K √D G = G Λ.
    scaled = weights.sqrt()[:, None] * centred
    values, vectors = top_eigenpairs(scaled @ scaled.T, count)
    interconnection = scaled.T @ vectors
    return values, interconnection * column_signs(interconnection)


def solve_primal(scatter: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the same Λ and U from the d×d problem ΦᵀDΦ Q = Q Λ, with U = Q √Λ."""
    values, vectors = top_eigenpairs(scatter, count)
    return values, vectors * values.clamp(min=0).sqrt()


def fit_subspace(features: Tensor, weights: Tensor, count: int) -> Subspace:
    """Solve the smaller of the two problems. The result is float64, on the CPU, with no gradient.

    A GPU would not help: the matrix is at most d×d, `eigh` makes the host wait on any device, and
    Apple's MPS has no float64.
    """
    if len(features) >= features.shape[1]:
        return Moments.of(features, weights).solve(count)
    features, weights = _as_float64(features, weights)
    mean = weighted_mean(features, weights)
    return _without_noise(mean, *solve_dual(features - mean, weights, count))


def batch_solution(features: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return what a training step needs of `fit_subspace`, in the features' type and device.

    That is the mean, with its gradient, and the orthonormal basis UΛ^-½ with any signs.
    """
    mean = weighted_mean(features, weights)
    exact, weights = _as_float64(features, weights)
    scaled = weights.sqrt()[:, None] * (exact - weighted_mean(exact, weights))
    is_dual = len(scaled) < scaled.shape[1]
    matrix = scaled @ scaled.T if is_dual else scaled.T @ scaled
    values, vectors = top_eigenpairs(matrix, count, fixed_signs=False)
    is_real = values > RANK_TOLERANCE * values[0]
    if is_dual:
        basis = scaled.T @ (vectors * torch.where(is_real, values.rsqrt(), 0))
    else:
        basis = vectors * is_real
    return mean, basis.to(features.dtype).to(features.device)


def refined_basis(basis: Tensor, centred: Tensor, weights: Tensor) -> Tensor:
    """Take one subspace iteration from Q: return an orthonormal basis of ΦᵀDΦ Q, in float64.

    The Cholesky factor orthonormalises it, which never makes the host wait for the device.
    """
    centred, basis = centred.double(), basis.double()
    weighted = weights[:, None] * centred
    trace = weighted.flatten() @ centred.flatten()
    product = weighted.T @ (centred @ basis)
    shifted = product.addcmul(basis, trace + 1e-30, value=SHIFT)
    root = torch.linalg.cholesky_ex(shifted.T @ shifted, upper=True).L
    return torch.linalg.solve_triangular(root, shifted, upper=True, left=False)


def objective(subspace: Subspace, features: Tensor, weights: Tensor) -> Tensor:
    """Return J of eq. 4, with the hidden units hᵢ = Dᵢᵢ Λ⁻¹Uᵀφᵢ of eq. 5. A solution gives zero."""
    hidden = weights[:, None] * subspace.project(features)
    pairing = ((features - subspace.mean) * subspace.lift(hidden)).sum()
    energy = (hidden.square() @ subspace.eigenvalues / weights).sum()
    return energy / 2 - pairing + subspace.interconnection.square().sum() / 2


def _as_float64(features: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return detached copies on the CPU, or raise FloatingPointError if training has diverged."""
    features, weights = features.detach().cpu().double(), weights.cpu().double()
    if not features.isfinite().all():
        raise FloatingPointError("the encoder's features are not finite")
    return features, weights


def _without_noise(mean: Tensor, values: Tensor, interconnection: Tensor) -> Subspace:
    is_real = values > RANK_TOLERANCE * values[0]
    return Subspace(mean, interconnection * is_real, values * is_real)
