"""Mapping codes back to rows, which is the pre-image problem (Schreurs & Suykens 2018)."""

from dataclasses import dataclass

import numpy as np

from rkm.machines.designs import Design, expansion
from rkm.machines.linalg import chunks
from rkm.numerics.kernels import Kernel


@dataclass(frozen=True)
class LinearDecoder:
    """The exact pre-image under a linear kernel."""

    mean: np.ndarray  # (d,)
    axes: np.ndarray  # (s, d)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return self.mean + codes @ self.axes


@dataclass(frozen=True)
class NeighbourDecoder:
    """A weighted mean of the training rows most similar to the feature that a code generates."""

    rows: np.ndarray  # (N, d)
    base: np.ndarray  # (N,), their similarities to the feature of code zero
    slope: np.ndarray  # (N, s), the change of those per unit of code
    n_neighbors: int

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        count = min(self.n_neighbors, len(self.rows))
        result = np.empty((len(codes), self.rows.shape[1]))
        for chunk in chunks(len(codes), len(self.rows)):
            similarities = self.base + codes[chunk] @ self.slope.T
            nearest = np.argpartition(similarities, -count)[:, -count:]
            weights = np.take_along_axis(similarities, nearest, 1)
            # With no positive similarity, the most similar row stands alone.
            best = weights.max(1, keepdims=True)
            weights = np.where(best > 0, weights.clip(min=0), weights == best)
            weights /= weights.sum(1, keepdims=True)
            result[chunk] = sum(weights[:, [k]] * self.rows[nearest[:, k]] for k in range(count))
        return result


Decoder = LinearDecoder | NeighbourDecoder


def fit_decoder(
    kernel: Kernel, design: Design, rows: np.ndarray, hidden: np.ndarray, n_neighbors: int
) -> Decoder:
    """Return a decoder that maps h to the pre-image of mean(φ) + Φ̃ᵀHh, for hidden units H."""
    if kernel.kind == "linear":
        return LinearDecoder(rows.mean(0), hidden.T @ (rows - rows.mean(0)))
    coef = np.column_stack([np.full(len(rows), 1 / len(rows)), hidden - hidden.mean(0)])
    similarities = expansion(design, rows, coef)(rows)
    return NeighbourDecoder(rows.copy(), similarities[:, 0], similarities[:, 1:], n_neighbors)
