"""The protocol that every check follows, and the helpers that several of them share."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from rkm.numerics.neighbours import blocks
from rkm.utils.progress import progress

if TYPE_CHECKING:
    from rkm.scan.scanned_set import Features, ScannedSet

BLOCK = 10_000  # This many images are scored at a time, which bounds the memory.


class NotApplicable(Exception):
    """A check has nothing to say about a set. The message tells the user why."""


class CheckResult(NamedTuple):
    """What one check found. Each array has a row for each readable image."""

    # All checks share one scale: a typical image scores 0, and 1 is the default threshold.
    scores: np.ndarray
    # A few words on each image, in case it is flagged. The summary counts equal ones.
    reasons: np.ndarray
    # Further columns of text for the table. It shows a cell only if the check flags the image.
    columns: Mapping[str, np.ndarray] = {}
    # The masks of further findings, which likewise count only for the images that it flags. One
    # under the check's own name narrows that finding to some of them.
    findings: Mapping[str, np.ndarray] = {}
    # A row's reason for the table, where that says more than `reasons`.
    full_reason: Callable[[int], str] | None = None
    # How and why the check was weakened or left a part of its work undone, if it did.
    note: str = ""
    # The score of each place in each image, as float32 of shape (N, side, side).
    heat_maps: np.ndarray | None = None
    # Further columns that the table shows for every image, flagged or not. None is an empty cell.
    measures: Mapping[str, np.ndarray] = {}


Results = Mapping[str, CheckResult]  # by the name of the check


class Check(Protocol):
    """A check learns what is normal from one set, and then scores the images of any set.

    A fitted check is a frozen dataclass of arrays. To be stored in a model's file, it needs the
    names of those arrays in `rkm.io.checkpoint.NAMES`. Its module keeps its tuned numbers in one
    frozen dataclass, `Settings`.
    """

    MIN_IMAGES: ClassVar[int]  # A set with fewer different images is never given to `fit`.

    @classmethod
    def fit(cls, scanned: "ScannedSet") -> Self:
        """Learn from a set, or raise NotApplicable.

        Use its `distinct_features`, so that neither names, order nor exact copies matter.
        """

    def score(self, scanned: "ScannedSet", others: Results) -> CheckResult:
        """Score each readable image. `others` has the results of the checks that ran before."""


def score_in_blocks(
    score: Callable[["Features"], CheckResult], features: "Features"
) -> CheckResult:
    """Call `score` on a block of images at a time, and join the scores, reasons and columns."""
    count = len(features.keys)
    parts = []
    with progress("score", count, "image", delay=3, leave=False) as bar:
        for block in blocks(count, BLOCK):
            parts.append(score(features.take(block)))
            bar.update(len(parts[-1].scores))
    return CheckResult(
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.reasons for part in parts]),
        {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
    )


def find(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the place of each key among `sorted_keys`, or -1 if it is not there."""
    places = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, places, -1)


def unit(rows: np.ndarray, dtype: type = float) -> np.ndarray:
    """Scale each row to unit length."""
    rows = rows.astype(dtype)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def unit_in_blocks(rows: np.ndarray, dtype: type = np.float16) -> np.ndarray:
    """Do what `unit` does, for more rows than would fit in memory as float64."""
    result: np.ndarray = np.empty(rows.shape, dtype)
    for block in blocks(len(rows)):
        result[block] = unit(rows[block], np.float32)
    return result
