"""A set's features, and what else the checks may ask of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rkm.io.image_set import ImageSet
from rkm.numerics.neighbours import Neighbours, blocks, nearest
from rkm.scan.backbone import Backbone
from rkm.scan.checks.base import Features, directions
from rkm.scan.checks.wrong_label import NEAREST
from rkm.scan.duplicates.pairs import Copies
from rkm.scan.duplicates.search import find_copies
from rkm.scan.features import Extractor, Job


class Chosen:
    """Some rows of an array, which are copied only as they are asked for."""

    def __init__(self, values: np.ndarray, rows: np.ndarray) -> None:
        self.values, self.rows, self.shape = values, rows, (len(rows), *values.shape[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: np.ndarray | slice) -> np.ndarray:
        return self.values[self.rows[places]]


@dataclass(frozen=True)
class ScannedSet:
    pictures: ImageSet
    backbone: Backbone
    rows: np.ndarray  # of the readable ones, to which the features belong
    features: Features

    def spread(self, values: np.ndarray, missing: object) -> np.ndarray:
        """From a row for each readable picture to a row for each picture."""
        if len(values) == len(self.pictures):
            return values
        every = np.full((len(self.pictures), *values.shape[1:]), missing, values.dtype)
        every[self.rows] = values
        return every

    @cached_property
    def distinct(self) -> np.ndarray:
        """One of the features' rows for each different image, in the order of the keys."""
        return np.unique(self.features.keys, return_index=True)[1]

    def distinct_features(self) -> Features:
        """The wide ones are no second copy, and can only be indexed."""
        every, rows = self.features, self.distinct
        wide: list[Any] = [Chosen(part, rows) for part in (every.looks, every.subjects)]
        return Features(every.keys[rows], wide[0], wide[1], every.sizes[rows], every.labels[rows])

    @cached_property
    def nearness(self) -> tuple[Neighbours, Copies]:
        """Among the distinct images."""
        subjects = directions(self.distinct_features().subjects)
        near = nearest(subjects, NEAREST, self.backbone.device)
        keys, sizes = self.features.keys[self.distinct], self.features.sizes[self.distinct]
        rows = self.rows[self.distinct]
        return near, find_copies(self.pictures, rows, keys, sizes, subjects, near)

    def copies(self) -> Copies:
        """For each of the features' rows."""
        keys = self.features.keys
        return self.nearness[1].take(np.searchsorted(keys[self.distinct], keys))


def measure(
    pictures: ImageSet, backbone: Backbone, labels: Sequence[str] | None = None
) -> ScannedSet:
    """`labels` has one for each picture, in place of its folder's."""
    jobs = [Job(row) for row in range(len(pictures)) if row not in pictures.unreadable]
    rows, count = np.array([job.row for job in jobs], int), len(jobs)
    keys, sizes = np.zeros(count, np.uint64), np.zeros((count, 2), int)
    looks = subjects = np.empty((count, 0), np.float16)
    for at, record in Extractor(pictures, backbone).run(jobs, "scan"):
        if not looks.size:
            looks, subjects = (
                np.empty((count, len(x)), x.dtype) for x in (record.look, record.subject)
            )
        keys[at], sizes[at], looks[at], subjects[at] = record
    if not (read := sizes[:, 0] > 0).all():
        rows, keys, sizes, looks, subjects = (
            _kept(x, read) for x in (rows, keys, sizes, looks, subjects)
        )
    own = np.array(pictures.labels() if labels is None else labels, object)[rows]
    return ScannedSet(pictures, backbone, rows, Features(keys, looks, subjects, sizes, own))


def _kept(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """In place, since the features of a large set fill much of the memory."""
    rows = np.flatnonzero(mask)
    for block in blocks(len(rows)):
        values[: len(rows)][block] = values[rows[block]]
    return values[: len(rows)]
