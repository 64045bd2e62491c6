"""Relevance feedback: ranking the undecided images by a scan and a review's decisions together."""

import numpy as np

from rkm.numerics.neighbours import blocks
from rkm.numerics.similarity import BLOCK, Views

MAX_EXAMPLES = 1000
RIDGE = 0.6


def corrected(
    views: Views, order: np.ndarray, kept: np.ndarray, rejected: np.ndarray
) -> np.ndarray:
    """Return the scan's rank, which `order` gives, as corrected by an LS-SVM on the decisions."""
    values = np.empty(len(order))
    values[order] = np.linspace(1, 0, len(order)) ** 8 / 2
    examples = np.flatnonzero((kept | rejected) & views.known)
    examples = examples[:: 1 + len(examples) // MAX_EXAMPLES]

    def vectors(rows: np.ndarray | slice) -> np.ndarray:
        return np.hstack([views.subject[rows], views.texture[rows]], dtype=np.float32)

    x = vectors(examples)
    system = x @ x.T + RIDGE * np.eye(len(x))
    weights = x.T @ np.linalg.solve(system, rejected[examples] - values[examples]).astype("f4")
    for block in blocks(len(order), BLOCK):
        values[block] += vectors(block) @ weights
    return values
