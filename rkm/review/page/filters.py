"""Which rows pass a filter of the page, and in what order."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from rkm.io.names import folded
from rkm.review.page.state import ReviewState
from rkm.review.selection import DUPLICATE, STATES
from rkm.scan.table import LEAK
from rkm.utils.errors import RKMError

OVERALL = "score"  # the name of the score over all checks
MAX_SCORE = 1e9  # This stands for an infinite score, which JSON cannot hold.
SURROGATES = re.compile(r"[\ud800-\udfff]")  # These stand for the bytes of a name that is no UTF-8.
# A reason that names another file is reworded, so that all of its kind can be found together.
NAMING_REASONS = {
    re.compile(r"^(.*?\b(?:copy|look-alike)) of .*", re.DOTALL): r"\1",
    re.compile(r"^like .*, which (was \w+).*", re.DOTALL): r"like an image that \1",
}
ANNOTATION_FAULT = re.compile(r"(?:^|\), )([a-z ]+) \(")  # as in "unknown class (a.txt, line 2)"


class Filters:
    """Filters over the table and the decisions. The caller holds the state's lock."""

    def __init__(self, state: ReviewState) -> None:
        self.state = state
        self.table = state.reviewed.table
        self.scores = {
            name: values.clip(-MAX_SCORE, MAX_SCORE) for name, values in self.table.scores.items()
        }
        self._orders: dict[str, np.ndarray] = {}

    def rows(self, filters: Mapping[str, str], among: np.ndarray | None = None) -> np.ndarray:
        """Return the rows that pass all the filters, as 32-bit integers.

        They are in the order that `sort` names. Without one, they keep that of `among`, or else
        the worst come first, by the score that the filters are about or in the table's own order.
        """
        state = self.state
        finding = filters.get("finding", "")
        decision = filters.get("decision")
        text = folded(filters.get("name", "").strip())
        score = filters.get("score", finding if finding in self.scores else "")

        mask = np.ones(len(self.table), bool)
        if among is not None:
            mask = np.isin(np.arange(len(mask)), among)
        if finding:
            mask &= self.having(finding)
        if "reason" in filters:
            mask &= self._with_reason(lambda kind: kind == filters["reason"])
        if "label" in filters:
            mask &= self._of_class(filters["label"])
        if decision == "relabelled":
            mask &= state.relabelled()
        elif decision:
            mask &= state.states == STATES.get(decision, -1)
        if text:
            in_name = np.array([text in name for name in self._folded_names])
            mask &= in_name | self._with_reason(lambda kind: text in folded(kind))
        if "group" in filters:
            mask &= state.selection.groups == _number(filters["group"])
        if "above" in filters:
            mask &= self.score(score) > _number(filters["above"])
        if "below" in filters:
            mask &= self.score(score) <= _number(filters["below"])
        if "alone" in filters:
            mask &= self.flagged_only_by(score)
        keeps_order = among is not None and "sort" not in filters
        order = np.asarray(among, "<i4") if keeps_order else self._order(filters.get("sort", score))
        return order[mask[order]]

    def having(self, finding: str) -> np.ndarray:
        """Return whether each row has a finding, or passes another entry of the page's menu."""
        state = self.state
        flagged = self.table.flagged
        if finding == "substitute":
            return state.substitutes()
        others = {
            "flagged": flagged,
            "unflagged": ~flagged,
            "missing": ~state.available,
            "changed": state.changed,
        }
        return (others | self.table.findings).get(finding, np.zeros_like(flagged))

    def flagged_only_by(self, score: str) -> np.ndarray:
        """Return whether each row is flagged by this score, and by no other."""
        if score == OVERALL:
            return self.table.flagged
        findings = self.table.findings_of_checks()
        others = [findings[name] for name in findings if name != score and name in self.scores]
        if score != DUPLICATE:
            others.append(self.having(LEAK))  # A look-alike has this finding alone.
        return findings.get(score, np.zeros(len(self.table), bool)) & ~np.any(others, axis=0)

    def score(self, name: str) -> np.ndarray:
        if name not in self.scores:
            raise RKMError(f"The table has no scores named {name!r}. Choose another filter.")
        return self.scores[name]

    @cached_property
    def reason_counts(self) -> Counter[str]:
        """How many rows have each kind of reason."""
        return Counter(kind for reason in self.table.reasons for kind in self._kinds[reason])

    def _with_reason(self, is_wanted: Callable[[str], bool]) -> np.ndarray:
        wanted = {reason for reason, kinds in self._kinds.items() if any(map(is_wanted, kinds))}
        return np.array([reason in wanted for reason in self.table.reasons])

    def _of_class(self, wanted: str) -> np.ndarray:
        # An address has a replacement character for each byte of a name that is no UTF-8.
        codes = [
            code
            for label, code in self.state.class_codes.items()
            if SURROGATES.sub("\ufffd", label) == wanted
        ]
        return np.isin(self.state.classes, codes)

    def _order(self, sort: str) -> np.ndarray:
        if sort not in self._orders:
            self._orders[sort] = self._sorted(sort).astype("<i4")
        return self._orders[sort]

    def _sorted(self, sort: str) -> np.ndarray:
        """Return all rows by "name", by rising "quality" or falling "-quality", or by a score.

        The highest score comes first. An empty name gives the table's own order.
        """
        table = self.table
        if not sort:
            return table.order
        if sort == "name":
            return np.array(sorted(range(len(table)), key=self._folded_names.__getitem__))
        if sort in ("quality", "-quality"):
            return np.argsort(table.quality if sort == "quality" else -table.quality, kind="stable")
        return np.argsort(-self.score(sort), kind="stable")

    @cached_property
    def _folded_names(self) -> list[str]:
        return list(map(folded, self.state.reviewed.names))

    @cached_property
    def _kinds(self) -> dict[str, set[str]]:
        return {reason: reason_kinds(reason) for reason in set(self.table.reasons)}


def reason_kinds(reason: str) -> set[str]:
    """Return the parts of a row's reason, without the names of other files."""
    parts = list(filter(None, reason.split("; ")))
    for pattern, wording in NAMING_REASONS.items():
        parts = [pattern.sub(wording, part) for part in parts]
    return {kind for part in parts for kind in ANNOTATION_FAULT.findall(part) or [part]}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise RKMError(f"{text!r} is no number. Clear the filter.") from None
