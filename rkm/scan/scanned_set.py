"""A set of images with its features, which is all that a check is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rkm.io.arrays import at_rows
from rkm.io.image_set import ImageSet
from rkm.numerics.neighbours import Neighbours, blocks, nearest
from rkm.scan.backbone import Backbone
from rkm.scan.checks.base import unit_in_blocks
from rkm.scan.duplicates.pairs import Copies
from rkm.scan.duplicates.search import find_copies
from rkm.scan.features import Job, extract

N_NEIGHBOURS = 30  # One search serves every check, so this is the most that any can use.


class Features(NamedTuple):
    """A row for each image."""

    keys: np.ndarray  # uint64 hashes of the pixels, by which a check knows its fitted images
    textures: np.ndarray  # float16 features of texture and tones
    embeddings: np.ndarray  # float16 features of what the image shows
    sizes: np.ndarray  # width and height
    labels: np.ndarray  # strings as objects, and empty for an image without a class
    ratings: np.ndarray  # float16 quality and its likely cause, or NaN if the image is not rated

    def take(self, rows: np.ndarray | slice) -> "Features":
        return Features(*(part[rows] for part in self))


@dataclass(frozen=True)
class ScannedSet:
    """The features of a set's readable images. What else a check may need is computed on demand."""

    images: ImageSet
    network: Backbone | None  # If none ran, the features are only keys, sizes and labels.
    rows: np.ndarray  # of the readable images, one for each row of the features
    features: Features

    @classmethod
    def of(
        cls, images: ImageSet, backbone: Backbone | None, labels: Sequence[str] | None = None
    ) -> Self:
        """Extract the images' features. `labels` has one for each image, in place of its own."""
        jobs = [Job(row) for row in range(len(images)) if row not in images.unreadable]
        rows = np.array([job.row for job in jobs], int)
        keys = np.zeros(len(jobs), np.uint64)
        sizes = np.zeros((len(jobs), 2), int)
        vectors = [np.empty((len(jobs), 0), np.float16)] * 3
        for index, (key, size, *parts) in extract(images, backbone, jobs, "scan"):
            if len(parts[0]) and not vectors[0].size:  # The first record shows how many columns.
                vectors = [np.empty((len(jobs), len(part)), np.float16) for part in parts]
            keys[index], sizes[index] = key, size
            for every, part in zip(vectors, parts, strict=True):
                every[index] = part
        was_read = sizes[:, 0] > 0
        if not was_read.all():
            rows, keys, sizes, *vectors = (
                _compacted(part, was_read) for part in (rows, keys, sizes, *vectors)
            )
        textures, embeddings, ratings = vectors
        own_labels = np.array(images.labels() if labels is None else labels, object)[rows]
        features = Features(keys, textures, embeddings, sizes, own_labels, ratings)
        return cls(images, backbone, rows, features)

    @property
    def backbone(self) -> Backbone:
        """The network, for a check that is not in `WITHOUT_NETWORK`."""
        assert self.network
        return self.network

    def spread(self, values: np.ndarray, missing: object) -> np.ndarray:
        """Turn a row for each readable image into one for each image, with `missing` between."""
        return at_rows(values, self.rows, len(self.images), missing)

    def has_classes(self) -> bool:
        """Return whether the readable images have two different labels or more."""
        return len(set(self.features.labels) - {""}) > 1

    @cached_property
    def distinct(self) -> np.ndarray:
        """One row of the features for each different image. They are sorted by key, so shuffled."""
        return np.unique(self.features.keys, return_index=True)[1]

    def distinct_features(self) -> Features:
        """Return the distinct images' features. Its textures and embeddings can only be indexed."""
        keys, textures, embeddings, sizes, labels, ratings = self.features
        rows = self.distinct
        lazy: list[Any] = [_LazyRows(each, rows) for each in (textures, embeddings)]
        return Features(keys[rows], lazy[0], lazy[1], sizes[rows], labels[rows], ratings[rows])

    @cached_property
    def neighbours(self) -> Neighbours:
        """Each distinct image's nearest others, by the cosine of their embeddings."""
        embeddings = unit_in_blocks(self.distinct_features().embeddings)
        return nearest(embeddings, N_NEIGHBOURS, self.backbone.device)

    @cached_property
    def distinct_copies(self) -> Copies:
        """The groups of near copies among the distinct images."""
        neighbours = self.neighbours
        features = self.distinct_features()
        embeddings = unit_in_blocks(features.embeddings)
        rows = self.rows[self.distinct]
        return find_copies(self.images, rows, features.keys, features.sizes, embeddings, neighbours)

    def copies(self) -> Copies:
        """Return the groups of exact and near copies, with a row for each readable image."""
        keys = self.features.keys
        return self.distinct_copies.take(np.searchsorted(keys[self.distinct], keys))


class _LazyRows:
    """Some rows of an array, which are copied only as they are asked for."""

    def __init__(self, values: np.ndarray, rows: np.ndarray) -> None:
        self.values = values
        self.rows = rows
        self.shape = (len(rows), *values.shape[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: np.ndarray | slice) -> np.ndarray:
        return self.values[self.rows[places]]


def _compacted(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return `values[mask]` in place, since the features of a large set fill much of the memory."""
    rows = np.flatnonzero(mask)
    kept = values[: len(rows)]
    for block in blocks(len(rows)):
        kept[block] = values[rows[block]]
    return kept
