"""How alike the images of a set are, in what they show and in their texture."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rkm.numerics.neighbours import blocks

VIEWS = ("subject", "texture")
BLOCK = 4096  # This many rows are converted to float32 at once, so that they stay in the cache.
MAX_QUERIES = 200  # A larger selection is stood for by this many of its rows.


class Views(NamedTuple):
    """Each image as a float16 unit vector in each view, or as zeros if it has no features."""

    subject: np.ndarray
    texture: np.ndarray
    known: np.ndarray  # whether each image has features

    @classmethod
    def of(cls, embeddings: np.ndarray, textures: np.ndarray) -> Self:
        """Make the views from the scan's features, in which a row of zeros means no features."""
        known = embeddings.any(axis=1)
        return cls(_view(embeddings, known), _view(textures, known), known)

    def most_similar(self, rows: Sequence[int], view: str, count: int) -> np.ndarray:
        """Return up to `count` other rows, by their highest cosine with any of these."""
        cosines = self.nearest_of(np.arange(len(self.known)), np.array(rows), view)[1]
        cosines[~self.known] = cosines[list(rows)] = -np.inf
        best = np.argsort(-cosines, kind="stable")[:count]
        return best[np.isfinite(cosines[best])]

    def nearest_of(
        self, rows: np.ndarray, examples: np.ndarray, view: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest of the examples to each row, and their cosine."""
        vectors = getattr(self, view)
        examples = examples[self.known[examples]]
        examples = examples[:: -(-len(examples) // MAX_QUERIES)]
        queries = vectors[examples].astype(np.float32)
        nearest, cosines = np.empty(len(rows), int), np.empty(len(rows), np.float32)
        for block in blocks(len(rows), BLOCK):
            products = vectors[rows[block]].astype(np.float32) @ queries.T
            nearest[block], cosines[block] = examples[products.argmax(1)], products.max(1)
        return nearest, cosines


def _view(features: np.ndarray, known: np.ndarray) -> np.ndarray:
    sample = features[np.flatnonzero(known)[:: 1 + known.sum() // 5000]].astype(np.float32)
    mean, deviations = sample.mean(0), sample.std(0) + 1e-6
    view = np.empty(features.shape, np.float16)
    for block in blocks(len(features), BLOCK):
        rows = (features[block] - mean) / deviations * known[block, None]
        view[block] = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    return view
