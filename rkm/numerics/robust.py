"""From outlier scores and groups of copies to sample weights."""

import numpy as np

OUTLIER_WEIGHT = 1e-4  # eq. 9; D must stay positive


def hard_weights(scores: np.ndarray, cut: float) -> np.ndarray:
    """Eq. 9: weight 1 up to the cut, and 1e-4 past it."""
    return np.where(scores <= cut, 1.0, OUTLIER_WEIGHT)


def threshold_at_rate(scores: np.ndarray, rate: float, own_cut: float) -> float:
    """Halfway between the last flagged score and the next, so that rounding moves no flag."""
    ranked = np.sort(scores)[::-1]
    if not (count := round(rate * len(scores))):
        return float(max(own_cut, ranked[0] + 0.01 * abs(ranked[0])))
    return float(ranked[count - 1 : count + 1].mean())


def best_of(groups: np.ndarray, preferences: list[np.ndarray]) -> np.ndarray:
    """For each row, the best row of its group: the lowest by each preference in turn."""
    order = np.lexsort([*preferences[::-1], groups])
    _, first, own = np.unique(groups[order], return_index=True, return_inverse=True)
    return order[first[own]][order.argsort()]
