"""Choosing the pairs of images that are worth comparing, and joining confirmed pairs to groups."""

from collections import defaultdict
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from rkm.numerics.groups import connected, members_of
from rkm.numerics.neighbours import Neighbours, nearest
from rkm.numerics.robust import best_of

# The distance to an image's neighbour of this rank shows how near unrelated images come.
BACKGROUND = 10
# A group with more edited versions than this is taken for a camera's shots. All their pairs are
# compared, so it bounds the time too.
MAX_VERSIONS = 30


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
# In a set that is alike by nature, no cosine is sure, and a copy has all but the same sketch.
BY_ALIKE_SKETCH = Reach(2, 0.25, 1)


class Copies(NamedTuple):
    """The groups of copies in a set, with an entry for each image."""

    groups: np.ndarray  # a number that the image shares with its copies
    mismatches: np.ndarray  # to its closest copy that is not identical, from 0 to 1
    note: str = ""  # how the search was limited, if it was

    def take(self, rows: np.ndarray) -> "Copies":
        return Copies(self.groups[rows], self.mismatches[rows], self.note)


def candidate_pairs(neighbours: Neighbours, reach: Reach) -> np.ndarray:
    """Return the pairs of rows that are near enough to be copies, as (pairs, 2)."""
    return pairs_with(near_enough(neighbours, reach))


def near_enough(neighbours: Neighbours, reach: Reach) -> np.ndarray:
    """Return the rows of each image's nearest neighbours, with -1 for any too far to be a copy."""
    cosines = neighbours.cosines[:, : reach.neighbours]
    rows = neighbours.rows[:, : reach.neighbours]
    background: np.ndarray | float = np.inf
    if neighbours.rows.shape[1] >= BACKGROUND:
        background = (1 - neighbours.cosines[:, [BACKGROUND - 1]]).clip(1e-12)
    is_near = (1 - cosines < reach.share * background) | (cosines > reach.sure)
    return np.where(is_near, rows, -1)


def pairs_with(partners: np.ndarray) -> np.ndarray:
    """Pair each row with the rows that it lists in `partners`, where -1 stands for none."""
    return distinct_pairs(np.column_stack([np.nonzero(partners >= 0)[0], partners[partners >= 0]]))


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
    return distinct_pairs(np.vstack([between, beside]))


def accepted_edits(
    groups: np.ndarray,
    edited: np.ndarray,
    near_misses: np.ndarray,
    areas: np.ndarray,
    confirm: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return which of the `edited` pairs, which match as edited copies do, to accept.

    The versions of one photo all match each other, and little else. The frames of a pan match only
    the next few, and shots from a fixed camera have many `near_misses`. So in each group that the
    pairs would form, the versions that match must outnumber those that do not and the near misses.

    `groups` are those of the unedited copies, and `confirm` returns which of some pairs match.
    """
    count = len(groups)
    versions = best_of(groups, [-areas])  # One image stands for all its unedited copies.
    joined = connected(count, np.vstack([edited, np.column_stack([np.arange(count), versions])]))
    linked = np.unique(versions[edited])
    sizes = np.bincount(joined[linked], minlength=count)
    linked = linked[sizes[joined[linked]] <= MAX_VERSIONS]
    every = [
        pair
        for places in members_of(joined[linked])
        for pair in combinations(linked[places].tolist(), 2)
    ]
    matches = np.vstack([versions[edited], confirm(np.array(every, int).reshape(-1, 2))])
    n_matches = np.bincount(joined[pairs_between(versions, matches)[:, 0]], minlength=count)
    n_rivals = np.bincount(pairs_between(joined, near_misses).ravel(), minlength=count)
    n_failures = sizes * (sizes - 1) // 2 - n_matches
    is_accepted = (sizes <= MAX_VERSIONS) & (n_matches >= n_failures + n_rivals)
    return is_accepted[joined[edited[:, 0]]]


def keeping_apart(pairs: np.ndarray, mismatches: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Return which pairs to accept, the closest first, so that they connect no pair of `apart`."""
    groups = DisjointSet(np.union1d(pairs, apart).tolist())
    rivals = defaultdict(set)
    for first, second in apart.tolist():
        rivals[first].add(second)
        rivals[second].add(first)
    is_accepted = np.zeros(len(pairs), bool)
    for index in np.argsort(mismatches, kind="stable"):
        first, second = sorted(pairs[index].tolist(), key=groups.subset_size)
        if not groups.connected(first, second):
            barred = set().union(*(rivals[member] for member in groups.subset(first)))
            if any(groups.connected(rival, second) for rival in barred):
                continue
            groups.merge(first, second)
        is_accepted[index] = True
    return is_accepted


def pairs_between(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each two different groups that one of the pairs of rows spans."""
    spanned = distinct_pairs(groups[pairs])
    return spanned[spanned[:, 0] != spanned[:, 1]]


def join_pairs(count: int, pairs: np.ndarray, mismatches: np.ndarray, note: str = "") -> Copies:
    """Group `count` images by their confirmed pairs. A copy of a copy belongs to the same group."""
    least = np.ones(count)
    np.minimum.at(least, pairs.ravel(), mismatches.repeat(2))
    return Copies(connected(count, pairs), least, note)


def distinct_pairs(pairs: np.ndarray) -> np.ndarray:
    """Return each pair once, with its lower row first."""
    return np.unique(np.sort(pairs, 1), axis=0)
