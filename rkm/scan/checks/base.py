"""What a check is given, and what it gives back."""

from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from rkm.numerics.neighbours import Neighbours, blocks

NONE = np.empty(0)


class NotApplicable(Exception):
    """Why a check has nothing to say about a set."""


class Features(NamedTuple):
    """A row for each image."""

    keys: np.ndarray  # uint64 hashes of the pixels, by which a check knows its own images
    looks: np.ndarray  # texture and tones
    subjects: np.ndarray  # what the image shows
    sizes: np.ndarray = NONE  # width, height
    labels: np.ndarray = NONE  # text objects; empty for an image without a class
    heat: np.ndarray = NONE  # for `defect` alone: how unusual each place in the image is

    def take(self, rows: np.ndarray | slice) -> "Features":
        return Features(*(part if part is NONE else part[rows] for part in self))


class Corrupted(NamedTuple):
    """A row for each of some images that were changed on purpose."""

    keys: np.ndarray  # of the image as it was
    looks: np.ndarray  # afterwards
    reasons: np.ndarray  # in a person's words; empty for a harmless change

    def take(self, rows: np.ndarray) -> "Corrupted":
        return Corrupted(*(part[rows] for part in self))


class FitData(NamedTuple):
    """What a check learns from: different images, sorted by key and so in random order.

    Index its looks and subjects for the rows that you need: they need not be arrays.
    """

    features: Features
    classes: np.ndarray  # integers
    # The rest is there only if a check names it in its NEEDS.
    lessons: Corrupted | None = None
    neighbours: Neighbours | None = None  # by subject
    groups: np.ndarray = NONE  # with those: a number that an image shares with its near copies
    patches: np.ndarray = NONE  # of the first images: each place's features, at unit length
    drifts: np.ndarray = NONE  # with the lessons, for a fixed camera: how its light moves the looks


class CheckResult(NamedTuple):
    scores: np.ndarray  # 0 is typical, and 1 is the default cut
    reasons: np.ndarray  # for every image, should it be flagged
    labels: np.ndarray = NONE  # the class that each would better have


class Check(Protocol):
    """A fitted check is a dataclass of arrays. Model files hold some: see `saved_names`."""

    MIN_IMAGES: ClassVar[int]
    NEEDS: ClassVar[str]  # a field of Study, or nothing

    @classmethod
    def fit(cls, study: FitData) -> Self:
        """May raise Unfit."""

    def judge(self, features: Features) -> CheckResult: ...


def find(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The place of each key among `sorted_keys`, or -1."""
    places = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, places, -1)


def unit(rows: np.ndarray, dtype: type = float) -> np.ndarray:
    rows = rows.astype(dtype)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def directions(rows: np.ndarray, dtype: type = np.float16) -> np.ndarray:
    """`unit`, for more rows than fit in memory as float64."""
    result: np.ndarray = np.empty(rows.shape, dtype)
    for block in blocks(len(rows)):
        result[block] = unit(rows[block], np.float32)
    return result
