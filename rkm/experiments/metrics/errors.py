"""Errors per pixel, and how well scores and flags match the true outliers.

Images have values from 0 to 255, and errors are given for a range of 0 to 1. The error of no images
at all is None.
"""

import numpy as np


def median_image(images: np.ndarray) -> np.ndarray:
    """Return the constant answer of least absolute error, which a useful denoiser must beat."""
    return np.median(images, axis=0)


def squared_error(clean: np.ndarray, answer: np.ndarray) -> float | None:
    if not len(clean):
        return None
    return float(np.square(clean.astype(np.float32) - answer).mean(dtype=float)) / 255**2


def absolute_error(clean: np.ndarray, answer: np.ndarray) -> float | None:
    if not len(clean):
        return None
    return float(np.abs(clean.astype(np.float32) - answer).mean(dtype=float)) / 255


def nearest_distance(images: np.ndarray, training: np.ndarray) -> float:
    """Return the median root-mean-square distance from an image to its nearest training image.

    Samples that copy training images score near zero. Held-out images show what is normal.
    """
    queries = images.reshape(len(images), -1).astype(np.float32) / 255
    nearest = np.full(len(images), np.inf)
    for start in range(0, len(training), 1000):
        chunk = training[start : start + 1000].reshape(-1, queries.shape[1]).astype(np.float32)
        chunk /= 255
        # The expanded square is fast but loses digits, so it only picks the neighbour.
        closest = (np.square(chunk).sum(1) - 2 * (queries @ chunk.T)).argmin(1)
        nearest = np.minimum(nearest, np.linalg.norm(queries - chunk[closest], axis=1))
    return float(np.median(nearest)) / queries.shape[1] ** 0.5


def detection_metrics(
    truth: np.ndarray, scores: np.ndarray, flagged: np.ndarray
) -> dict[str, float | None]:
    """Compare scores and flags with the mask of true outliers.

    A measure that needs outliers, or clean images, is None where there are none.
    """
    has_outliers = truth.any()
    has_clean = not truth.all()
    hits = flagged[truth].sum()
    return {
        "auc": _auc(scores[truth], scores[~truth]) if has_outliers and has_clean else None,
        "recall": float(flagged[truth].mean()) if has_outliers else None,
        "false_flags": float(flagged[~truth].mean()) if has_clean else None,
        "f1": float(2 * hits / (flagged.sum() + truth.sum())) if has_outliers else None,
    }


def _auc(outliers: np.ndarray, clean: np.ndarray) -> float:
    """Return the chance that an outlier outscores a clean image. A tie counts half.

    This equals `roc_auc_score`, but spares the stage the import of scikit-learn.
    """
    clean = np.sort(clean)
    beaten = clean.searchsorted(outliers, "left") + clean.searchsorted(outliers, "right")
    return float(beaten.mean()) / (2 * len(clean))
