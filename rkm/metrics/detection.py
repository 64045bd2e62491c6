"""How well scores and flags match the true outliers."""

import numpy as np


def detection_metrics(
    truth: np.ndarray, scores: np.ndarray, flagged: np.ndarray
) -> dict[str, float | None]:
    """A measure that needs outliers, or clean images, is None where there are none."""
    has_outliers, has_clean = truth.any(), not truth.all()
    return {
        "auc": _auc(scores[truth], scores[~truth]) if has_outliers and has_clean else None,
        "recall": float(flagged[truth].mean()) if has_outliers else None,
        "false_flags": float(flagged[~truth].mean()) if has_clean else None,
        "f1": float(2 * flagged[truth].sum() / (flagged.sum() + truth.sum()))
        if has_outliers
        else None,
    }


def _auc(outliers: np.ndarray, clean: np.ndarray) -> float:
    """The chance that an outlier outscores a clean image, a tie counting half."""
    clean = np.sort(clean)
    beaten = clean.searchsorted(outliers, "left") + clean.searchsorted(outliers, "right")
    return float(beaten.mean()) / (2 * len(clean))
