"""Sampling of latent codes."""

from typing import NamedTuple

import torch
from torch import Tensor

from rkm.linalg import symmetric_root, weighted_mean, weighted_scatter


class Gaussian(NamedTuple):
    """The paper's sampler: one Gaussian over the training codes."""

    mean: Tensor
    root: Tensor  # symmetric square root of the covariance

    @classmethod
    def fit(cls, codes: Tensor, weights: Tensor) -> "Gaussian":
        """Fit to the retained images alone: a far outlier would widen it even at weight 1e-4."""
        retained = weights == weights.max()
        codes, weights = codes[retained].double(), weights[retained].double()
        mean = weighted_mean(codes, weights)
        return cls(mean, symmetric_root(weighted_scatter(codes - mean, weights) / weights.sum()))

    def sample(self, count: int, rng: torch.Generator) -> Tensor:
        noise = torch.randn(count, len(self.mean), generator=rng, dtype=torch.float64)
        return self.mean + noise @ self.root
