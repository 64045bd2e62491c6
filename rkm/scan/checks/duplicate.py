"""The check `duplicate`: all of a group of copies but one, and look-alikes across splits.

The search for copies is `rkm.scan.duplicates`, which keeps its own tuned numbers because the
generative models and the pipeline use it too.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rkm.scan.checks.base import CheckResult, Results
from rkm.scan.duplicates.groups import MIN_NEAR_SCORE, CopyGroups
from rkm.scan.duplicates.look_alikes import LookAlikes
from rkm.scan.scanned_set import ScannedSet
from rkm.scan.table import LEAK

LOOK_ALIKE = "look-alike of an image in another split"


@dataclass(frozen=True)
class Duplicate:
    """This check learns nothing. It compares the scored images with each other."""

    MIN_IMAGES: ClassVar[int] = 0

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        return cls()

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        copies = CopyGroups.of(scanned, dict(others))
        similar = LookAlikes.of(scanned, copies.representatives)
        is_copy, is_leak = copies.result.scores > 0, similar.leaks >= 0
        is_only_leak = is_leak & ~is_copy
        numbers = similar.groups.astype(object)
        numbers[similar.groups == 0] = None

        def full_reason(index: int) -> str:
            if not is_leak[index]:
                return copies.reason(index)
            other = scanned.images.names[scanned.rows[similar.leaks[index]]]
            leak = f"look-alike of {other}, a leak between splits"
            return f"{copies.reason(index)}; {leak}" if is_copy[index] else leak

        return CheckResult(
            np.where(is_only_leak, MIN_NEAR_SCORE, copies.result.scores),
            np.where(is_only_leak, LOOK_ALIKE, copies.result.reasons),
            columns={"duplicate_of": np.where(is_copy, copies.names, "")},
            findings={"duplicate": is_copy, **copies.spans, LEAK: copies.spans[LEAK] | is_leak},
            full_reason=full_reason,
            note=scanned.distinct_copies.note or similar.note,
            measures={"similar_group": numbers},
        )
