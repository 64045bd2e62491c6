"""Joining rows to groups: by given pairs, and by the pairs that stand out among neighbours."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rkm.numerics.neighbours import Neighbours


class Closeness(NamedTuple):
    """How near two embeddings must be to count as a pair."""

    min_cosine: float
    # They must also be nearer than this share of the distance from either to its last neighbour.
    # So images that are alike by nature stay apart however many there are.
    max_share: float


# A lower cosine joins a small class's photos. At a share of 0.4, unrelated flowers are joined.
LOOK_ALIKE = Closeness(0.8, 1 / 3)


def close_pairs(neighbours: Neighbours, closeness: Closeness) -> np.ndarray:
    """Return the pairs of rows that are this close, as (pairs, 2), the closest first."""
    own = radii(neighbours, closeness)
    first, ranks = np.nonzero(are_close(neighbours, own, own))
    pairs = np.column_stack([first, neighbours.rows[first, ranks]])
    return pairs[np.argsort(1 - neighbours.cosines[first, ranks], kind="stable")]


def radii(neighbours: Neighbours, closeness: Closeness) -> np.ndarray:
    """Return the distance, as 1 less the cosine, within which another is this close to each row."""
    last = 1 - np.min(neighbours.cosines, axis=1, initial=1, where=neighbours.rows >= 0)
    return np.minimum(closeness.max_share * last, 1 - closeness.min_cosine)


def are_close(neighbours: Neighbours, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return which neighbours lie within both radii: a row's `own`, and theirs among `others`."""
    distances = 1 - neighbours.cosines
    is_close = (distances < own[:, None]) & (neighbours.rows >= 0)
    is_close[is_close] = distances[is_close] < others[neighbours.rows[is_close]]
    return is_close


def connected(count: int, pairs: np.ndarray) -> np.ndarray:
    """Return a number for each of `count` rows, which those that the pairs connect share."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    return connected_components(links, directed=False)[1]


def merged(groups: np.ndarray, pairs: np.ndarray, max_size: float = np.inf) -> np.ndarray:
    """Merge the groups of each pair of rows in turn, unless that would exceed `max_size` rows.

    The groups are numbered from 0, as `connected` does it.
    """
    sizes = np.bincount(groups).tolist()
    links = groups[pairs]
    links = links[links[:, 0] != links[:, 1]]
    if max_size < len(groups):
        sets = DisjointSet(np.unique(links).tolist())
        is_accepted = np.zeros(len(links), bool)
        for index, (first, second) in enumerate(links):
            size = sizes[sets[first]] + sizes[sets[second]]
            if size <= max_size and sets.merge(first, second):
                sizes[sets[first]] = size
                is_accepted[index] = True
        links = links[is_accepted]
    return connected(len(sizes), links)[groups]


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each group's members, in their order."""
    if not len(groups):
        return []
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
