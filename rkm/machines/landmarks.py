"""Nyström features from a few landmark rows, for the fixed-size LS-SVM."""

import numpy as np

from rkm.machines.designs import FAR, Projection, Similarities, gram_matrix
from rkm.machines.eigen import check_eigen_memory, check_rank, positive_eigenpairs
from rkm.numerics.kernels import Kernel
from rkm.utils.errors import RKMError

SWAPS_PER_LANDMARK = 5  # more spread them further, and each costs a kernel matrix


class Nystroem:
    """The primal design φ(x) = S^(−½)Uᵀk_Z(x), where K_ZZ = USUᵀ."""

    primal = True

    def __init__(self, kernel: Kernel, training: np.ndarray, landmarks: np.ndarray) -> None:
        # The landmarks' span depends on the origin, so that moves only where digits would be lost.
        rows = training[landmarks]
        far = abs(rows.mean(0)).max() > FAR * np.ptp(rows, axis=0).max() > 0
        self.similarities = Similarities(kernel, training, landmarks, centred=far)
        gram = gram_matrix(self.similarities, rows)
        values, vectors = positive_eigenpairs(gram, None)
        check_rank(None, len(values))
        self.whitening, self.width = vectors / np.sqrt(values), len(values)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.similarities(rows) @ self.whitening


def fold(projection: Projection) -> Projection:
    """The same map with any whitening multiplied into its coefficients, saving M² a row."""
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
    """`count` of the row indices `candidates`, sorted."""
    if count > len(candidates):
        raise RKMError(
            f"n_landmarks={count} exceeds the {len(candidates)} samples with a weight above zero. "
            "Lower it, or pass None for the exact model."
        )
    check_eigen_memory(count, None, f"Lower n_landmarks={count} to a few thousand.")
    order = rng.permutation(candidates)
    chosen, rest = order[:count], order[count:]
    for _ in range(SWAPS_PER_LANDMARK if selection == "entropy" and len(rest) else 0):
        rng.shuffle(rest)
        _raise_entropy(kernel, rows, chosen, rest[:count], rng)
    return np.sort(chosen)


def _raise_entropy(
    kernel: Kernel,
    rows: np.ndarray,
    chosen: np.ndarray,
    rivals: np.ndarray,
    rng: np.random.RandomState,
) -> None:
    """Swap each rival with a random landmark, in place, if that lowers 1ᵀK_ZZ1."""
    pool = np.concatenate([chosen, rivals])
    gram = gram_matrix(Similarities(kernel, rows, pool), rows[pool])
    totals = gram[:, : len(chosen)].sum(1)
    for old, slot in zip(rng.permutation(len(chosen)), range(len(rivals)), strict=False):
        new = len(chosen) + slot
        if 2 * (totals[new] - gram[new, old]) + gram[new, new] < 2 * totals[old] - gram[old, old]:
            totals += gram[new] - gram[old]
            chosen[old], rivals[slot] = rivals[slot], chosen[old]
