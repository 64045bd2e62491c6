"""Copies: which pairs are worth comparing, the groups of confirmed ones, and their scores."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rkm.numerics.neighbours import Neighbours
from rkm.scan.checks.base import CheckResult, unit

BACKGROUND = 10  # the neighbour that shows how near unrelated images come
# A set is alike by nature if, for its median image, a tenth of the others correlate above this.
# A close likeness is then most often a new shot.
ALIKE = 0.65
UNIFORM = 0.9  # that nine pairs in ten exceed, in a set that shows one thing throughout
TWINS = 0.97  # that the thumbnails of a photo and of its resized or recoded version exceed
FAR_APART = 1.25  # a ratio of sides that shots of one thing, each cut to fit, seldom reach
SAMPLE, FEWEST = 500, 10  # thumbnails: more cost their square, and fewer tell nothing of a set
EXACT = 3.0  # an exact copy's score
NEAREST, FAINTEST = 2.99, 1.01  # any other copy's, as its mismatch grows from 0 to the limit
REASONS = np.array(["no copy", "exact copy", "smaller copy", "near copy"], object)


class Reach(NamedTuple):
    """How far to look. More finds fainter copies, and compares more pairs in vain."""

    neighbours: int  # of each image, at most
    share: float  # of the background's distance, under which one stands out
    sure: float  # the cosine from which it need not; the background may be copies too


# Sketches of different images come nearer than subjects do, so they get the shorter reach.
BY_SUBJECT, BY_SKETCH = Reach(4, 0.8, 0.9), Reach(2, 0.7, 0.998)
BY_SMALL_SKETCH = Reach(2, 0.25, 0.998)  # among digits, a wider one takes as long as the training


class Copies(NamedTuple):
    groups: np.ndarray  # a number that each image shares with its copies
    mismatches: np.ndarray  # to the most like of those that differ from it, from 0 to 1
    note: str = ""  # how the search was limited, if it was

    def take(self, rows: np.ndarray) -> "Copies":
        return Copies(self.groups[rows], self.mismatches[rows], self.note)


def proposed(near: Neighbours, reach: Reach) -> np.ndarray:
    """Pairs of rows, each once, the lower first."""
    cosines, rows = near.cosines[:, : reach.neighbours], near.rows[:, : reach.neighbours]
    few = near.rows.shape[1] < BACKGROUND
    background = np.inf if few else (1 - near.cosines[:, [BACKGROUND - 1]]).clip(1e-12)
    chosen = (rows >= 0) & ((1 - cosines < reach.share * background) | (cosines > reach.sure))
    return np.unique(np.sort(np.column_stack([np.nonzero(chosen)[0], rows[chosen]]), 1), axis=0)


def likeness(sample: np.ndarray) -> tuple[bool, bool]:
    """Whether a set is alike by nature, and whether it is uniform. By some random thumbnails."""
    if len(sample) < FEWEST:
        return False, False
    others = correlations(sample)[~np.eye(len(sample), dtype=bool)].reshape(len(sample), -1)
    alike = np.median(np.quantile(others, 0.9, axis=1)) > ALIKE
    return bool(alike), bool(np.quantile(others, 0.1) > UNIFORM)


def correlations(thumbnails: np.ndarray) -> np.ndarray:
    rows = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    rows = unit(rows - rows.mean(1, keepdims=True))
    return rows @ rows.T


def are_resized(sizes: np.ndarray) -> np.ndarray:
    """Whether each two of these (width, height) differ as resizing, and no crop, makes them."""
    first, second = sizes[:, None].astype(float), sizes[None].astype(float)
    ratios = first / second
    rounding = (1 / np.minimum(first, second)).sum(2)
    same_shape = abs(np.log(ratios[..., 0] / ratios[..., 1])) <= rounding
    far_apart = abs(np.log(ratios)).max(2) > np.log(FAR_APART)
    return (ratios != 1).any(2) & (same_shape | far_apart)


def grouped(count: int, pairs: np.ndarray, mismatches: np.ndarray) -> Copies:
    """From confirmed pairs. A copy of a copy is one too."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    least = np.ones(count)
    np.minimum.at(least, pairs.ravel(), mismatches.repeat(2))
    return Copies(connected_components(links, directed=False)[1], least)


def judge(
    copies: Copies, keepers: np.ndarray, keys: np.ndarray, sizes: np.ndarray, is_exact: np.ndarray
) -> CheckResult:
    """`keys` are hashes of the views. `is_exact` says whether the whole content is the keeper's."""
    areas, other = sizes.prod(1), keepers != np.arange(len(keepers))
    kinds = np.select([~other, is_exact, areas < areas[keepers]], [0, 1, 2], 3)
    mismatches = np.where(keys == keys[keepers], 0, copies.mismatches)
    scores = np.where(is_exact, EXACT, NEAREST - (NEAREST - FAINTEST) * mismatches)
    return CheckResult(other * scores, REASONS[kinds])
