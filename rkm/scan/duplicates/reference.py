"""Seeking a batch's copies and look-alikes in a reference set, where the newcomer is the copy.

The rules are those within one set. But only pairs of a newcomer and a reference image are compared,
so nothing of the reference is read but the few images that resemble a newcomer.
"""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from rkm.io.content import Content
from rkm.io.decoding import Opened
from rkm.io.image_set import ImageSet
from rkm.numerics.groups import connected, members_of
from rkm.numerics.neighbours import Neighbours, nearest_to
from rkm.numerics.robust import best_of
from rkm.scan.checks.base import CheckResult, find, unit, unit_in_blocks
from rkm.scan.duplicates import look_alikes, search
from rkm.scan.duplicates.groups import score_copies, split_by_content
from rkm.scan.duplicates.pairs import (
    BACKGROUND,
    BY_ALIKE_SKETCH,
    BY_EMBEDDING,
    BY_SKETCH,
    Copies,
    near_enough,
)
from rkm.scan.scanned_set import N_NEIGHBOURS, ScannedSet
from rkm.training.job import run_once


class ReferenceIndex(NamedTuple):
    """What is learnt of a reference set. All but `places` have a row for each distinct image."""

    places: (
        np.ndarray
    )  # of each row of the set among the distinct images, or -1 if it is unreadable
    keys: np.ndarray
    embeddings: np.ndarray  # at unit length
    sketches: np.ndarray
    radii: np.ndarray  # within which a look-alike must lie
    note: str  # how the search for the set's own copies was limited, as that for a newcomer's is

    @classmethod
    def of(cls, scanned: ScannedSet) -> Self:
        distinct = scanned.distinct_features()
        return cls(
            scanned.spread(find(distinct.keys, scanned.features.keys), -1),
            distinct.keys,
            unit_in_blocks(distinct.embeddings),
            search.turned_sketches(scanned.images, scanned.rows[scanned.distinct]),
            look_alikes.radii_for_newcomers(scanned),
            scanned.distinct_copies.note,
        )

    def without(self, rows: np.ndarray) -> "ReferenceIndex":
        """Return the index as if these rows of the set were unreadable."""
        if not len(rows):
            return self
        places = self.places.copy()
        places[rows] = -1
        kept = np.unique(places[places >= 0])
        places[places >= 0] = np.searchsorted(kept, places[places >= 0])
        parts = self.keys[kept], self.embeddings[kept], self.sketches[kept], self.radii[kept]
        return ReferenceIndex(places, *parts, self.note)

    def first_rows(self, places: np.ndarray) -> np.ndarray:
        """Return the first row of the set that shows each of these distinct images."""
        rows = np.flatnonzero(np.isin(self.places, places))
        found, firsts = np.unique(self.places[rows], return_index=True)
        return rows[firsts][np.searchsorted(found, places)]


class Matches(NamedTuple):
    """What a batch has in common with the reference, with an entry for each readable image."""

    rows: np.ndarray  # in the reference, of the image's source or else its look-alike; or -1
    copies: CheckResult  # Its score is 0 unless the image is a copy.
    note: str = ""

    @classmethod
    def none(cls, count: int, note: str = "") -> Self:
        return cls(
            np.full(count, -1), CheckResult(np.zeros(count), np.full(count, "", object)), note
        )


class Reference(NamedTuple):
    """A reference set, ready to be searched."""

    images: ImageSet
    labels: list[str]
    learnt: ReferenceIndex

    def describe(self, row: int) -> str:
        """Name an image so that it cannot be taken for one of the batch."""
        path, source = self.images.path(row), self.images.source
        name = path.as_posix() if path else f"row {row}"
        if source and not path:
            name += f" of {source.as_posix()}"
        return f"{name} in the reference set"

    def matches(self, batch: ScannedSet) -> Matches:
        """Find each newcomer's source in the reference or, failing that, a look-alike."""
        is_shared, shared_rows = _shared_files(batch, self.images)
        # A file is no copy of itself. One that is in both sets counts for the smaller of them.
        index = self.learnt
        if len(batch.images) <= len(self.images):
            index, is_shared = index.without(shared_rows), np.zeros_like(is_shared)
        if not len(index.keys):
            return Matches.none(len(batch.rows))

        distinct = batch.distinct_features()
        embeddings = unit_in_blocks(distinct.embeddings)
        neighbours = run_once(lambda: nearest_to(embeddings, index.embeddings, N_NEIGHBOURS))
        note = index.note
        if len(index.keys) < search.MIN_SAMPLE:  # So few images cannot show what they are like.
            note = note or batch.distinct_copies.note
        copies, reference_groups = _group_copies(batch, self.images, index, neighbours, note)
        places = find(distinct.keys, batch.features.keys)
        matches = _sources(batch, self.images, index, copies.take(places), reference_groups)

        alike = look_alikes.nearest_look_alikes(neighbours, index.radii)
        # An image's copies are look-alikes too, or one of them would stand in for it in an export.
        alike = alike[best_of(batch.distinct_copies.groups, [alike < 0])][places]
        is_alike = (alike >= 0) & (matches.rows < 0)
        matches.rows[is_alike] = index.first_rows(alike[is_alike])
        matches.rows[is_shared], matches.copies.scores[is_shared] = -1, 0
        return matches._replace(note=note)


class _Mixed(ImageSet):
    """Some images of a batch, and then some of the reference."""

    def __init__(
        self, batch: ImageSet, own: np.ndarray, reference: ImageSet, others: np.ndarray
    ) -> None:
        self.members = [(batch, row) for row in own.tolist()]
        self.members += [(reference, row) for row in others.tolist()]
        super().__init__([images.names[row] for images, row in self.members])
        self.sizes = np.vstack([batch.sizes[own], reference.sizes[others]])

    def identity(self, row: int) -> str:
        images, row = self.members[row]
        return images.identity(row)

    def open(self, row: int, least_side: int | None = None) -> AbstractContextManager[Opened]:
        images, row = self.members[row]
        return images.open(row, least_side)

    def content(self, row: int) -> Content:
        images, row = self.members[row]
        return images.content(row)

    def _hash(self, row: int) -> str:
        images, row = self.members[row]
        return images.hashes[row]


def _shared_files(batch: ScannedSet, reference: ImageSet) -> tuple[np.ndarray, np.ndarray]:
    """Return which of the batch's images are files of the reference too, and their rows there.

    A link to a file is another file. A file in a linked folder is not.
    """
    real_path = cache(os.path.realpath)

    def entries(images: ImageSet, rows: Iterable[int]) -> list[tuple[object, str]]:
        whole = real_path(images.source) if images.source else id(images)
        paths = ((images.path(row), images.names[row]) for row in rows)
        return [
            (real_path(path.parent), path.name) if path else (whole, name) for path, name in paths
        ]

    hashes = set(batch.images.hashes)
    rows = [row for row, digest in enumerate(reference.hashes) if digest in hashes]
    own, others = entries(batch.images, batch.rows.tolist()), entries(reference, rows)
    shared = set(own) & set(others)
    shared_rows = [row for row, entry in zip(rows, others, strict=True) if entry in shared]
    return np.array([entry in shared for entry in own]), np.array(shared_rows, int)


def _group_copies(
    batch: ScannedSet, reference: ImageSet, index: ReferenceIndex, neighbours: Neighbours, note: str
) -> tuple[Copies, np.ndarray]:
    """Group the batch's distinct images with their copies in both sets.

    Also return the group of each distinct image of the reference, which is -1 if it was not tried.
    """
    own_rows, own_keys = batch.rows[batch.distinct], batch.features.keys[batch.distinct]
    equal = find(index.keys, own_keys)
    sought = np.flatnonzero((equal < 0) & (note != search.ONLY_EXACT))
    is_strict = note == search.TO_THE_NOISE
    proposed = fitting = np.empty((len(sought), 0), int)
    if len(sought):
        near = Neighbours(*(part[sought] for part in neighbours))
        sketches = search.turned_sketches(batch.images, own_rows[sought])
        by_sketch = run_once(lambda: nearest_to(sketches, index.sketches, BACKGROUND))
        reach = BY_ALIKE_SKETCH if is_strict else BY_SKETCH
        proposed = np.hstack([near_enough(near, BY_EMBEDDING), near_enough(by_sketch, reach)])
        fitting = near.rows if is_strict else fitting

    # Both sets' images are sorted by key, so that a pair is compared as it is within one set.
    tried = np.setdiff1d(np.r_[equal, proposed.ravel(), fitting.ravel()], [-1])
    keys, rows = np.unique(np.r_[own_keys, index.keys[tried]], return_index=True)
    mixed = _Mixed(batch.images, own_rows, reference, index.first_rows(tried))
    own = find(keys, own_keys)

    def partners(places: np.ndarray) -> np.ndarray:
        table = np.full((len(keys), places.shape[1]), -1)
        table[own[sought]] = np.where(places >= 0, find(keys, index.keys[places]), -1)
        return table

    found = search.try_partners(mixed, rows, keys, partners(proposed), partners(fitting), note)
    within = batch.distinct_copies
    links = [np.column_stack([np.arange(len(keys)), best_of(found.groups, [])])]
    # A copy of a copy belongs to the same group. But in a set that is alike by nature, one that has
    # lost its noise can match a new shot as well as its source.
    if not is_strict:
        links.append(np.column_stack([own, own[best_of(within.groups, [])]]))
    groups = connected(len(keys), np.vstack(links))
    mismatches = np.where(found.mismatches[own] < 1, found.mismatches[own], within.mismatches)
    reference_groups = np.full(len(index.keys), -1)
    reference_groups[tried] = groups[find(keys, index.keys[tried])]
    return Copies(groups[own], mismatches), reference_groups


def _sources(
    batch: ScannedSet,
    reference: ImageSet,
    index: ReferenceIndex,
    copies: Copies,
    reference_groups: np.ndarray,
) -> Matches:
    """Choose each copy's source among its group's reference images: an equal one, or the nearest.

    `copies` has an entry for each readable image of the batch.
    """
    own = np.flatnonzero(np.isin(copies.groups, reference_groups))
    copied = np.flatnonzero(np.isin(reference_groups, copies.groups))
    by_content: dict[str, int] = {}
    for row in np.flatnonzero(np.isin(index.places, copied)).tolist():
        by_content.setdefault(reference.identity(row), row)
    others = np.array([*by_content.values()], int)
    places = index.places[others]

    mixed = _Mixed(batch.images, batch.rows[own], reference, others)
    keys = np.r_[batch.features.keys[own], index.keys[places]]
    embeddings = np.vstack([batch.features.embeddings[own], index.embeddings[places]])
    groups = np.r_[copies.groups[own], reference_groups[places]]
    sources, is_exact = np.arange(len(mixed)), np.zeros(len(mixed), bool)
    groups, records = split_by_content(mixed, sources, groups, keys, mixed.sizes)
    digests = records["digest"]
    for members in members_of(groups):
        new, old = members[members < len(own)], members[members >= len(own)]
        if len(old):
            is_equal = (keys[new, None] == keys[old]) & (digests[new, None] == digests[old])
            cosines = unit(embeddings[new]) @ unit(embeddings[old]).T
            sources[new] = old[np.where(is_equal, np.inf, cosines).argmax(1)]
            is_exact[new] = is_equal.any(1)
    mismatches = np.r_[copies.mismatches[own], np.zeros(len(others))] * (keys != keys[sources])
    scored = score_copies(sources, is_exact, mismatches, mixed.sizes.prod(1))

    matches = Matches.none(len(batch.rows))
    new = np.flatnonzero(scored.scores)
    matches.rows[own[new]] = others[sources[new] - len(own)]
    matches.copies.scores[own[new]] = scored.scores[new]
    matches.copies.reasons[own[new]] = scored.reasons[new]
    return matches
