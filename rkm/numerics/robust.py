"""Turning outlier scores and groups of copies into sample weights."""

import numpy as np

# This is the weight of an outlier in Pandey et al. (2020, eq. 9). The method needs it above zero.
OUTLIER_WEIGHT = 1e-4


def hard_weights(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Return weight 1 for scores up to the threshold, and OUTLIER_WEIGHT for the rest (eq. 9)."""
    return np.where(scores <= threshold, 1.0, OUTLIER_WEIGHT)


def threshold_at_rate(scores: np.ndarray, rate: float, default: float) -> float:
    """Return the threshold that flags a share `rate` of the scores.

    It lies halfway between the last flagged score and the next, so that rounding moves no flag.
    If none is to be flagged, it lies above all scores and is at least `default`.
    """
    ranked = np.sort(scores)[::-1]
    count = round(rate * len(scores))
    if not count:
        return float(max(default, ranked[0] + 0.01 * abs(ranked[0])))
    return float(ranked[count - 1 : count + 1].mean())


def best_of(groups: np.ndarray, preferences: list[np.ndarray]) -> np.ndarray:
    """Return, for each row, the best row of its group.

    That is the lowest by the first of the `preferences`. Later ones break ties, and then the order.
    """
    order = np.lexsort([*preferences[::-1], groups])
    _, first, own = np.unique(groups[order], return_index=True, return_inverse=True)
    return order[first[own]][order.argsort()]
