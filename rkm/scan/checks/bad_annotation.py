"""The check `bad_annotation`: images whose annotations a trainer would refuse or misread."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rkm.io import decoding
from rkm.io.layouts.base import Fault
from rkm.scan.checks.base import CheckResult, Results
from rkm.scan.scanned_set import ScannedSet
from rkm.utils.progress import progress
from rkm.utils.threads import thread_pool

SCORE = 3.0  # Such a fault is as certain as an exact copy.
FAULTS_NAMED = 3  # in an image's reason


@dataclass(frozen=True)
class BadAnnotation:
    """This check learns nothing. It compares each image with what its own set records of it."""

    MIN_IMAGES: ClassVar[int] = 0

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        return cls()

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        images, count = scanned.images, len(scanned.rows)

        def faults_of(index: int) -> list[Fault]:
            width, height = scanned.features.sizes[index].tolist()
            name = images.names[scanned.rows[index]]
            return images.annotations.read(name, (width, height)).faults

        def full_reason(index: int) -> str:
            named = ", ".join(map(str, faults[index][:FAULTS_NAMED])) or "no bad annotation"
            more = len(faults[index]) - FAULTS_NAMED
            return f"{named} and {more:,} more" if more > 0 else named

        with decoding.own_limits(), thread_pool() as pool:
            each = pool.imap(faults_of, range(count), 64)
            faults = list(progress("annotations", count, "image", iterable=each, delay=3))
        reasons = np.array([own[0].kind if own else "" for own in faults], object)
        return CheckResult(SCORE * (reasons != ""), reasons, full_reason=full_reason)
