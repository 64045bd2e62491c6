"""How alike the images of a set are, in what they show and in their texture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rkm.numerics.neighbours import blocks

VIEWS = ("subject", "texture")
BLOCK = 4096  # This many rows are converted to float32 at once, so that they stay in the cache.
MAX_FITTED = 5000  # The principal components come from this many rows.
MAX_EXAMPLES = 500  # A larger selection is stood for by this many of its rows.


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen with those of `rkm.numerics.feedback`."""

    # More components tell finer things apart, and take more decisions to learn and more memory.
    subject_components: int = 96
    texture_components: int = 64
    # A texture feature counts up to this many deviations, so that no single one outweighs the rest.
    max_deviations: float = 5
    # At 0 the leading components of texture, such as brightness, decide alone. At 1 all are equal.
    texture_whitening: float = 0.5


SETTINGS = Settings()


class Views(NamedTuple):
    """Each image as a float16 unit vector in each view, or as zeros if it has no features.

    The vectors are centred on the set, so two unrelated images have a cosine near 0.
    """

    subject: np.ndarray
    texture: np.ndarray
    known: np.ndarray  # whether each image has features

    @classmethod
    def of(cls, embeddings: np.ndarray, textures: np.ndarray) -> Self:
        """Make the views from the scan's features, in which a row of zeros means no features."""
        known = np.asarray(embeddings.any(axis=1))
        if not known.any():
            nothing = np.zeros((len(known), 1), np.float16)
            return cls(nothing, nothing, known)
        fitted = evenly(np.flatnonzero(known), MAX_FITTED)
        sample = textures[fitted].astype(np.float32)
        mean, deviations = sample.mean(0), sample.std(0) + 1e-3

        def standardised(rows: np.ndarray | slice) -> np.ndarray:
            bound = SETTINGS.max_deviations
            return ((textures[rows] - mean) / deviations).clip(-bound, bound)

        def directions(rows: np.ndarray | slice) -> np.ndarray:
            return _unit(embeddings[rows].astype(np.float32))

        whitening = SETTINGS.texture_whitening
        subject = _components(directions, fitted, known, SETTINGS.subject_components, 0)
        texture = _components(standardised, fitted, known, SETTINGS.texture_components, whitening)
        return cls(subject, texture, known)

    def joined(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return both views of these rows side by side, as float32."""
        return np.hstack([self.subject[rows], self.texture[rows]], dtype=np.float32)

    def by_column(self, subject: float, texture: float) -> np.ndarray:
        """Return a value for each column of `joined`, given one for each view."""
        return np.repeat([subject, texture], [self.subject.shape[1], self.texture.shape[1]])

    def project(self, rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return `joined(rows) @ directions`, in little memory."""
        directions = directions.astype(np.float32)
        products = np.empty((len(rows), *directions.shape[1:]))
        for block in blocks(len(rows), BLOCK):
            products[block] = self.joined(rows[block]) @ directions
        return products

    def nearest_of(
        self, rows: np.ndarray, examples: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's nearest example and their cosine, with the columns weighted so."""
        queries = self.joined(examples) * weights.astype(np.float32)
        nearest, cosines = np.empty(len(rows), int), np.empty(len(rows), np.float32)
        for block in blocks(len(rows), BLOCK):
            products = self.joined(rows[block]) @ queries.T
            nearest[block], cosines[block] = examples[products.argmax(1)], products.max(1)
        return nearest, cosines

    def most_similar(self, rows: Sequence[int], view: str, count: int) -> np.ndarray:
        """Return up to `count` other rows, the nearest first. One of `rows` must have features.

        A row is as near as its cosines with the nearest of `rows` and with all of them are on
        average. So what a selection has in common counts, and so does each of its parts.
        """
        given = np.array(rows)
        examples = evenly(given[self.known[given]], MAX_EXAMPLES)
        is_other = self.known.copy()
        is_other[given] = False
        others = np.flatnonzero(is_other)
        weights = self.by_column(*(view == name for name in VIEWS))
        to_nearest = self.nearest_of(others, examples, weights)[1]
        to_all = self.project(others, self.joined(examples).mean(0) * weights)
        return others[np.argsort(-(to_nearest + to_all), kind="stable")[:count]]


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """Return all the rows or, if there are more than `count`, that many at even steps."""
    return rows[np.arange(count) * len(rows) // count] if len(rows) > count else rows


def _components(
    read: Callable[[np.ndarray | slice], np.ndarray],
    fitted: np.ndarray,
    known: np.ndarray,
    count: int,
    whitening: float,
) -> np.ndarray:
    """Return the leading principal components of all that `read` gives, at unit length."""
    sample = read(fitted)
    mean = sample.mean(0)
    variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean))
    # A set of few images spans fewer directions, and whitening must not inflate the others.
    variances = variances[-count:].clip(1e-4 * variances[-1] + 1e-12)
    axes = axes[:, -count:] / variances ** (whitening / 2)
    view = np.empty((len(known), len(variances)), np.float16)
    for block in blocks(len(known), BLOCK):
        view[block] = _unit((read(block) - mean) @ axes) * known[block, None]
    return view


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
