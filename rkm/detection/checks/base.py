"""What a check is given, and what it gives back."""

from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np


class Features(NamedTuple):
    """A row for each image."""

    keys: np.ndarray  # uint64 hashes of the pixels, by which a check knows its own images
    looks: np.ndarray  # texture and tones
    subjects: np.ndarray  # what the image shows

    def take(self, rows: np.ndarray | slice) -> "Features":
        return Features(*(part[rows] for part in self))


class Lessons(NamedTuple):
    """A row for each of some images that were changed on purpose."""

    keys: np.ndarray  # of the image as it was
    looks: np.ndarray  # afterwards
    reasons: np.ndarray  # in a person's words; empty for a harmless change

    def take(self, rows: np.ndarray) -> "Lessons":
        return Lessons(*(part[rows] for part in self))


class Study(NamedTuple):
    """What a check learns from: different images, sorted by key and so in random order."""

    features: Features
    classes: np.ndarray  # integers
    lessons: Lessons | None  # for the checks that need them


class Verdicts(NamedTuple):
    scores: np.ndarray  # 0 is typical, and 1 is the default cut
    reasons: np.ndarray  # for every image, should it be flagged


class Check(Protocol):
    """A fitted check is a dataclass of arrays. Model files hold them: see `saved_names`."""

    MIN_IMAGES: ClassVar[int]
    NEEDS_LESSONS: ClassVar[bool]

    @classmethod
    def fit(cls, study: Study) -> Self: ...

    def judge(self, features: Features) -> Verdicts: ...


def find(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The place of each key among `sorted_keys`, or -1."""
    places = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, places, -1)


def unit(rows: np.ndarray, dtype: type = float) -> np.ndarray:
    rows = rows.astype(dtype)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
