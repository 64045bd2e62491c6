"""How well scores and flags match the true outliers."""

import numpy as np
from sklearn.metrics import roc_auc_score


def detection_metrics(
    truth: np.ndarray, scores: np.ndarray, flagged: np.ndarray
) -> dict[str, float | None]:
    """A measure that needs outliers, or clean images, is None where there are none."""
    has_outliers, has_clean = truth.any(), not truth.all()
    return {
        "auc": float(roc_auc_score(truth, scores)) if has_outliers and has_clean else None,
        "recall": float(flagged[truth].mean()) if has_outliers else None,
        "false_flags": float(flagged[~truth].mean()) if has_clean else None,
    }
