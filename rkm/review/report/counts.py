"""The numbers of a report: the findings, the review, and the set before and after cleaning."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import reduce
from itertools import compress
from typing import NamedTuple

import numpy as np

from rkm.io.decisions.table import KEEP, REJECT, Decision
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import Choice
from rkm.scan.table import SPANS, Table
from rkm.utils.progress import progress

MAX_PARTS = 30  # Further classes or splits share one row.
MAX_REASONS = 6
DETAIL = re.compile(r" \(.*\)$")  # The end of a reason that is particular to one image.


class Decided(NamedTuple):
    """How the review stands on some images."""

    kept: int
    rejected: int
    undecided: int


class Part(NamedTuple):
    """A class or a split, with its number of images."""

    name: str
    before: int
    after: int


class Parts(NamedTuple):
    """The classes or the splits of a set."""

    shown: list[Part]
    others: list[Part]  # those that there is no room for


def with_any_finding(table: Table) -> np.ndarray:
    """Return which rows are flagged, or have a finding that flags nothing."""
    return reduce(np.logical_or, table.findings.values(), table.flagged)


def words_of(reviewed: ReviewedSet, decisions: Mapping[str, Decision]) -> np.ndarray:
    """Return "keep", "reject" or "" for each row."""
    return np.array([decisions[x].decision if x in decisions else "" for x in reviewed.names])


def decided(words: np.ndarray) -> Decided:
    return Decided(*(int(np.count_nonzero(words == word)) for word in (KEEP, REJECT, "")))


def common_reasons(table: Table, finding: str) -> list[tuple[str, int]]:
    """Return a finding's commonest reasons with their counts, unless none of them recurs.

    A row's reason has a clause for each check that flags it, in the order of its findings.
    """
    reasons: Counter[str] = Counter()
    for row in np.flatnonzero(table.findings[finding]).tolist():
        names = [name for name in table.findings_of(row) if name not in SPANS or name == finding]
        clauses = [DETAIL.sub("", clause) for clause in table.reasons[row].split("; ")]
        if len(names) == 1:
            reasons.update(clauses)
        elif len(names) == len(clauses):
            reasons[clauses[names.index(finding)]] += 1
    del reasons[""]
    commonest = reasons.most_common(MAX_REASONS)
    return commonest if len(commonest) > 1 and commonest[0][1] > 1 else []


def classes(reviewed: ReviewedSet, choice: Choice) -> Parts:
    return _parts(Counter(reviewed.labels), Counter(x.final_label for x in choice.chosen))


def object_classes(reviewed: ReviewedSet, choice: Choice) -> Parts:
    """Count, for each class of the boxes, the images that have such an object."""
    annotations = reviewed.annotations
    if not annotations.has_drawings:
        return Parts([], [])
    names = list(compress(reviewed.names, reviewed.present))
    chosen = {image.name for image in choice.chosen}
    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    for name in progress("annotations", len(names), "image", iterable=names, delay=3, leave=False):
        labels = annotations.object_classes(name)
        before.update(labels)
        after.update(labels if name in chosen else ())
    return _parts(before, after)


def splits(reviewed: ReviewedSet, choice: Choice) -> Parts:
    split_of = reviewed.classes.folders.split_of
    after = Counter(split_of(image.name) for image in choice.chosen)
    return _parts(Counter(map(split_of, reviewed.names)), after)


def _parts(old: Counter[str], new: Counter[str]) -> Parts:
    """Pair the counts. If there are too many, show those that lose the largest share."""
    parts = [Part(name, old[name], new[name]) for name in sorted(old.keys() | new.keys())]
    if not any(part.name for part in parts):
        return Parts([], [])
    parts.sort(key=lambda part: (part.after / part.before if part.before else 0, -part.before))
    return Parts(sorted(parts[:MAX_PARTS], key=lambda part: -part.before), parts[MAX_PARTS:])
