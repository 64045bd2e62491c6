"""Choosing the pairs of images that are worth comparing, and joining confirmed pairs to groups."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rkm.numerics.neighbours import Neighbours, nearest
from rkm.numerics.robust import best_of

# The distance to an image's neighbour of this rank shows how near unrelated images come.
BACKGROUND = 10


class Reach(NamedTuple):
    """How far to look for copies. More finds fainter ones, and compares more pairs in vain."""

    neighbours: int  # At most this many neighbours of each image are compared with it.
    share: float  # A neighbour must be nearer than this share of the background's distance,
    sure: float  # unless its cosine exceeds this, since the background may consist of copies too.


BY_EMBEDDING = Reach(4, 0.8, 0.9)
# Sketches of different images come nearer than their embeddings do, so they get a shorter reach.
BY_SKETCH = Reach(2, 0.7, 0.998)
# Among small images such as digits, a wider search than this takes as long as training a model.
BY_SMALL_SKETCH = Reach(2, 0.25, 0.998)


class Copies(NamedTuple):
    """The groups of copies in a set, with an entry for each image."""

    groups: np.ndarray  # a number that the image shares with its copies
    mismatches: np.ndarray  # to its closest copy that is not identical, from 0 to 1
    note: str = ""  # how the search was limited, if it was

    def take(self, rows: np.ndarray) -> "Copies":
        return Copies(self.groups[rows], self.mismatches[rows], self.note)


def candidate_pairs(neighbours: Neighbours, reach: Reach) -> np.ndarray:
    """Return the pairs of rows that are near enough to be copies, as (pairs, 2)."""
    cosines = neighbours.cosines[:, : reach.neighbours]
    rows = neighbours.rows[:, : reach.neighbours]
    background: np.ndarray | float = np.inf
    if neighbours.rows.shape[1] >= BACKGROUND:
        background = (1 - neighbours.cosines[:, [BACKGROUND - 1]]).clip(1e-12)
    is_near = (1 - cosines < reach.share * background) | (cosines > reach.sure)
    chosen = (rows >= 0) & is_near
    return _distinct(np.column_stack([np.nonzero(chosen)[0], rows[chosen]]))


def pairs_across_groups(
    groups: np.ndarray, vectors: np.ndarray, areas: np.ndarray, neighbours: Neighbours, reach: Reach
) -> np.ndarray:
    """Return further pairs to compare, given the groups that were found so far.

    `vectors` are those by which the `neighbours` were found, and `areas` the images' pixel counts.
    """
    largest = best_of(groups, [-areas])
    group_sizes = np.bincount(groups)[groups]

    # A large group can fall into parts, whose images have only each other as their neighbours.
    # So the search is repeated with one image for each group.
    parts = np.unique(largest[group_sizes > 1])
    between = parts[candidate_pairs(nearest(vectors[parts], BACKGROUND), reach)]

    # An image whose neighbours are mostly one group has no background from which they could stand
    # out. So it is compared with more of them, and with the largest image of their group.
    closest = neighbours.rows[:, :BACKGROUND]
    in_large_group = (closest >= 0) & (group_sizes[closest] > reach.neighbours)
    is_beside = in_large_group[:, : reach.neighbours].any(1) & (group_sizes <= reach.neighbours)
    rows, ranks = np.nonzero(in_large_group & is_beside[:, None])
    members = closest[rows, ranks]
    beside = np.column_stack([np.tile(rows, 2), np.append(members, largest[members])])
    return _distinct(np.vstack([between, beside]))


def join_pairs(count: int, pairs: np.ndarray, mismatches: np.ndarray) -> Copies:
    """Group `count` images by their confirmed pairs. A copy of a copy belongs to the same group."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    least = np.ones(count)
    np.minimum.at(least, pairs.ravel(), mismatches.repeat(2))
    return Copies(connected_components(links, directed=False)[1], least)


def _distinct(pairs: np.ndarray) -> np.ndarray:
    """Return each pair once, with its lower row first."""
    return np.unique(np.sort(pairs, 1), axis=0)
