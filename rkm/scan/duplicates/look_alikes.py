"""Look-alikes, such as the shots of a burst or the frames of a video, and the leaks among them.

They are different images, so all may stay, but only on one side of a split.
"""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np

from rkm.io.layouts.words import TEST, VAL, role_of
from rkm.numerics.groups import LOOK_ALIKE, are_close, close_pairs, connected, members_of, radii
from rkm.numerics.neighbours import Neighbours
from rkm.numerics.robust import best_of
from rkm.scan.checks.base import unit
from rkm.scan.duplicates.pairs import BACKGROUND
from rkm.scan.scanned_set import N_NEIGHBOURS, ScannedSet

MAX_NAMED = 100  # A leak's reason names the nearest among this many images of the later split.
RANKS = {VAL: 2, TEST: 3}  # Any other split is taken for training data.

ONE_SEQUENCE = (
    "look-alikes were not grouped, since most of the images would form one group, as the frames of "
    "a single video do"
)


class LookAlikes(NamedTuple):
    """The groups of look-alikes in a scanned set, with an entry for each readable image."""

    groups: np.ndarray  # numbered from 1 by their pixels' hashes; 0 for an image without any
    leaks: np.ndarray  # the entry of a look-alike in a later split, or -1
    note: str

    @classmethod
    def of(cls, scanned: ScannedSet, representatives: np.ndarray) -> Self:
        """Group the images. `representatives` has the entry that stays of each one's copies."""
        keys = scanned.features.keys
        places = np.searchsorted(keys[scanned.distinct], keys)
        copies = scanned.distinct_copies.groups
        to_copy = np.column_stack([np.arange(len(copies)), best_of(copies, [])])
        close = close_pairs(scanned.neighbours, LOOK_ALIKE)
        groups = connected(len(copies), np.vstack([to_copy, close]))
        note = ""
        n_kept = np.bincount(groups[np.unique(to_copy[:, 1])])
        if n_kept.max() > max(n_kept.sum() / 2, N_NEIGHBOURS):
            groups, note = copies, ONE_SEQUENCE
        # The distinct images are sorted by hash, so a group's first one depends on no file's name.
        firsts = best_of(groups, [])[places]
        is_shared = np.bincount(firsts)[firsts] > 1
        numbers = np.zeros(len(keys), int)
        numbers[is_shared] = np.unique(firsts[is_shared], return_inverse=True)[1] + 1
        return cls(numbers, _leaks(scanned, numbers, representatives), note)


def radii_for_newcomers(scanned: ScannedSet) -> np.ndarray:
    """Return how near a new image must come to each distinct image of a set to be a leak."""
    found, labels = radii(scanned.neighbours, LOOK_ALIKE), scanned.distinct_features().labels
    class_sizes = Counter(labels.tolist() if scanned.has_classes() else [])
    groups = connected(len(found), close_pairs(scanned.neighbours, LOOK_ALIKE))
    grouped = np.flatnonzero(np.bincount(groups)[groups] > 1)
    for places in members_of(groups[grouped]):
        if _is_a_class(labels[grouped[places]], class_sizes):
            found[grouped[places]] = 0
    return found


def nearest_look_alikes(neighbours: Neighbours, their_radii: np.ndarray) -> np.ndarray:
    """Return the nearest look-alike, or -1, of images whose neighbours are in another set."""
    is_close = are_close(neighbours, radii(neighbours, LOOK_ALIKE), their_radii)
    nearest = neighbours.rows[np.arange(len(is_close)), is_close.argmax(1)]
    return np.where(is_close.any(1), nearest, -1)


def _leaks(scanned: ScannedSet, groups: np.ndarray, representatives: np.ndarray) -> np.ndarray:
    """Return, for each image, the nearest look-alike in the last split of its group, or -1.

    Copies that go do not count for that split, or a copy and its source would both be dropped.
    """
    images, features = scanned.images, scanned.features
    entries = np.flatnonzero(groups)
    entries = entries[np.argsort(features.keys[entries], kind="stable")]
    ranks = np.zeros(len(groups), int)
    splits = [images.folders.split_of(images.places[row]) for row in scanned.rows[entries]]
    ranks[entries] = [_rank(split) for split in splits]
    entries = entries[ranks[entries] > 0]
    class_sizes = Counter(features.labels.tolist() if scanned.has_classes() else [])

    leaks = np.full(len(groups), -1)
    for places in members_of(groups[entries]):
        members = entries[places]
        kept = members[representatives[members] == members]
        last = ranks[kept].max(initial=0)
        leaked = members[np.maximum(ranks[members], ranks[representatives[members]]) < last]
        if len(leaked) and not _is_a_class(features.labels[members], class_sizes):
            others = kept[ranks[kept] == last][:MAX_NAMED]
            cosines = unit(features.embeddings[leaked]) @ unit(features.embeddings[others]).T
            leaks[leaked] = others[cosines.argmax(1)]
    return leaks


def _is_a_class(labels: np.ndarray, class_sizes: Counter[str]) -> bool:
    """Return whether a group with these labels is most of a class, which belongs in every split.

    A small class that is alike by nature stands out from the other classes as a burst does.
    """
    label, count = Counter(labels.tolist()).most_common(1)[0]
    return label != "" and label in class_sizes and count > max(class_sizes[label] / 2, BACKGROUND)


def _rank(split: str) -> int:
    """Return 1 for training, 2 for validation, 3 for testing, and 0 outside any split."""
    return RANKS.get(role_of(split), 1 if split else 0)
