"""The check `duplicate`: all of a group of copies but one, and look-alikes across splits.

With a reference set, it also flags every copy and look-alike of one of that set's images.

The search for copies is `rkm.scan.duplicates`, which keeps its own tuned numbers because the
generative models and the pipeline use it too.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rkm.scan.checks.base import CheckResult, Results
from rkm.scan.duplicates.groups import MIN_NEAR_SCORE, CopyGroups
from rkm.scan.duplicates.look_alikes import LookAlikes
from rkm.scan.duplicates.reference import Matches, Reference
from rkm.scan.scanned_set import ScannedSet
from rkm.scan.table import IN_REFERENCE, LEAK

LOOK_ALIKE = "look-alike of an image in another split"
OF_REFERENCE = " of a reference image"


@dataclass(frozen=True)
class Duplicate:
    """This check learns nothing. It compares the scored images with each other."""

    MIN_IMAGES: ClassVar[int] = 0

    reference: Reference | None = None  # They are compared with this set's images too.

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        return cls()

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        if self.reference is None:
            return _within(scanned, others)
        matches = self.reference.matches(scanned)
        within = _within(scanned, others, apart=matches.copies.scores > 0)
        return _with_matches(within, matches, self.reference, scanned.features.labels)


def _within(scanned: ScannedSet, others: Results, apart: np.ndarray | None = None) -> CheckResult:
    """Compare a set's images with each other. Those that `apart` marks are no copies here."""
    copies = CopyGroups.of(scanned, dict(others), apart)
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


def _with_matches(
    within: CheckResult, matches: Matches, reference: Reference, labels: np.ndarray
) -> CheckResult:
    """Add what a batch has in common with the reference, which is all a leak, to its own result."""
    is_match, is_copy = matches.rows >= 0, matches.copies.scores > 0
    kinds = np.where(is_copy, matches.copies.reasons, "look-alike")
    sources = matches.rows[is_copy].tolist()
    duplicate_of = within.columns["duplicate_of"].copy()
    duplicate_of[is_copy] = [IN_REFERENCE + reference.images.names[row] for row in sources]
    # A folder that is named for a date or a supplier is no other class.
    classes = set(reference.labels) - {""}
    is_conflict = np.zeros(len(labels), bool)
    is_conflict[is_copy] = [
        own != reference.labels[row] and {own, reference.labels[row]} <= classes
        for own, row in zip(labels[is_copy], sources, strict=True)
    ]
    # A copy within the batch stays that, and is a look-alike besides.
    is_replaced = is_match & ~within.findings["duplicate"]

    def full_reason(index: int) -> str:
        assert within.full_reason
        if not is_match[index]:
            return within.full_reason(index)
        reason = f"{kinds[index]} of {reference.describe(matches.rows[index])}"
        if is_conflict[index]:
            reason += ", a conflict between classes"
        return reason if is_replaced[index] else f"{within.full_reason(index)}; {reason}"

    added = {"duplicate": is_copy, LEAK: is_match, "conflict": is_conflict}
    return within._replace(
        scores=np.where(is_replaced, matches.copies.scores.clip(MIN_NEAR_SCORE), within.scores),
        reasons=np.where(is_replaced, kinds + OF_REFERENCE, within.reasons),
        columns={"duplicate_of": duplicate_of},
        findings={name: mask | added[name] for name, mask in within.findings.items()},
        full_reason=full_reason,
        note=matches.note or within.note,
    )
