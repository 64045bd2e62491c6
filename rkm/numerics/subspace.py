"""Weighted kernel PCA on explicit features.

Equation numbers are those of Pandey, Schreurs & Suykens (2020), with η = 1 and samples as rows.
Φ holds the centred features and D = diag(weights).
"""

from collections.abc import Iterable
from functools import reduce
from itertools import starmap
from typing import NamedTuple

import torch
from torch import Tensor

from rkm.numerics.linalg import column_signs, top_eigenpairs, weighted_mean, weighted_scatter
from rkm.training import distributed

# Eigenvalues below this share of the largest are rounding noise of float32 features.
RANK_TOLERANCE = 1e-10
# Added to every eigenvalue, as a share of their sum, so that a flat batch loses no basis vector.
SHIFT = 1e-6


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


class Moments(NamedTuple):
    """All that the primal problem needs to know of any number of rows."""

    weight: Tensor
    mean: Tensor
    scatter: Tensor  # ΦᵀDΦ

    @classmethod
    def of(cls, features: Tensor, weights: Tensor) -> "Moments":
        features, weights = _checked(features, weights)
        mean = weighted_mean(features, weights)
        return cls(weights.sum(), mean, weighted_scatter(features - mean, weights))

    def about(self, centre: Tensor) -> Tensor:
        """The scatter about another point. Sums of raw squares would lose digits."""
        return self.scatter + self.weight * torch.outer(self.mean - centre, self.mean - centre)

    def merged(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        mean = self.mean.lerp(other.mean, other.weight / weight)
        return Moments(weight, mean, self.about(mean) + other.about(mean))


def solve_primal(scatter: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The same Λ and U from the d×d problem ΦᵀDΦ Q = Q Λ, with U = Q √Λ."""
    values, vectors = top_eigenpairs(scatter, count)
    return values, vectors * values.clamp(min=0).sqrt()


def fit_subspace(features: Tensor, weights: Tensor, count: int) -> Subspace:
    """Solve the smaller of the two problems. The result is float64, on the CPU, with no gradient.

    The matrix is at most d×d, `eigh` makes the host wait on any device, and MPS has no float64.
    In a team, the subspace is that of all the members' rows.
    """
    if len(features) >= features.shape[1] or distributed.world_size() > 1:
        return fit_in_chunks([(features, weights)], count)
    features, weights = _checked(features, weights)
    mean = weighted_mean(features, weights)
    return _without_noise(mean, *solve_dual(features - mean, weights, count))


def fit_in_chunks(chunks: Iterable[tuple[Tensor, Tensor]], count: int) -> Subspace:
    """`fit_subspace` on pairs of features and weights, in the memory of one pair."""
    own = reduce(Moments.merged, starmap(Moments.of, chunks))
    mean = distributed.mean(own.mean[None], own.weight[None])
    scatter = distributed.all_reduce(own.about(mean))
    return _without_noise(mean, *distributed.broadcast(lambda: solve_primal(scatter, count)))


def batch_solution(features: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """What a training step needs of `fit_subspace`, in the features' type and place.

    That is the mean, with its gradient, and the orthonormal basis UΛ^-½ with any signs.
    """
    if distributed.world_size() > 1:
        rows = distributed.stacked(torch.cat([features, weights[:, None]], 1))
        features, weights = rows[:, :-1], rows[:, -1].detach()
    mean = weighted_mean(features, weights)
    scaled, weights = _checked(features, weights)
    scaled = weights.sqrt()[:, None] * (scaled - weighted_mean(scaled, weights))
    dual = len(scaled) < scaled.shape[1]
    values, vectors = top_eigenpairs(scaled @ scaled.T if dual else scaled.T @ scaled, count, False)
    real = values > RANK_TOLERANCE * values[0]
    basis = scaled.T @ (vectors * torch.where(real, values.rsqrt(), 0)) if dual else vectors * real
    return mean, basis.to(features.dtype).to(features.device)


def refined_basis(basis: Tensor, centred: Tensor, weights: Tensor) -> Tensor:
    """One subspace iteration: an orthonormal basis of ΦᵀDΦ Q, with no wait for the device."""
    centred, basis = centred.double(), basis.double()
    weighted = weights[:, None] * centred
    trace = distributed.all_reduce(weighted.flatten() @ centred.flatten())
    image = distributed.all_reduce(weighted.T @ (centred @ basis)).addcmul(
        basis, trace + 1e-30, value=SHIFT
    )
    root = torch.linalg.cholesky_ex(image.T @ image, upper=True).L
    return torch.linalg.solve_triangular(root, image, upper=True, left=False)


def objective(subspace: Subspace, features: Tensor, weights: Tensor) -> Tensor:
    """J of eq. 4, with the hidden units hᵢ = Dᵢᵢ Λ⁻¹Uᵀφᵢ of eq. 5. Zero at a solution."""
    hidden = weights[:, None] * subspace.project(features)
    pairing = ((features - subspace.mean) * subspace.lift(hidden)).sum()
    energy = (hidden.square() @ subspace.eigenvalues / weights).sum()
    return (
        distributed.all_reduce(energy / 2 - pairing) + subspace.interconnection.square().sum() / 2
    )


def _checked(features: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    features, weights = features.detach().cpu().double(), weights.cpu().double()
    if not features.isfinite().all():
        raise FloatingPointError("the encoder's features are not finite")
    return features, weights


def _without_noise(mean: Tensor, values: Tensor, interconnection: Tensor) -> Subspace:
    real = values > RANK_TOLERANCE * values[0]
    return Subspace(mean, interconnection * real, values * real)
