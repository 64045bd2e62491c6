"""The check `duplicate`: all images of a group of copies, but for the one that represents it.

The search for copies is `rkm.scan.duplicates`, which keeps its own tuned numbers because the
generative models and the pipeline use it too.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

from rkm.scan.checks.base import CheckResult, Results
from rkm.scan.duplicates.groups import CopyGroups
from rkm.scan.scanned_set import ScannedSet


@dataclass(frozen=True)
class Duplicate:
    """This check learns nothing. It compares the scored images with each other."""

    MIN_IMAGES: ClassVar[int] = 0

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        return cls()

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        groups = CopyGroups.of(scanned, dict(others))
        return groups.result._replace(
            columns={"duplicate_of": groups.names},
            findings=groups.spans,
            full_reason=groups.reason,
            note=scanned.distinct_copies.note,
        )
