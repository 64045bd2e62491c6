"""Errors per pixel, and how well scores and flags match the true outliers.

The error of no images at all is None.
"""

import numpy as np


def median_image(images: np.ndarray) -> np.ndarray:
    """The best constant answer by absolute error: a denoiser that loses to it has not helped."""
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
    """The median root-mean-square distance from an image to its nearest training image.

    Samples that are copies score near zero; real new images show what is normal.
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
