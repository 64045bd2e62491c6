"""The answers to the page's questions: counts, histograms, cards and an image's details."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from rkm.io.decisions.table import REJECT
from rkm.review.page.filters import OVERALL, Filters
from rkm.review.page.state import ReviewState
from rkm.review.reviewed_set import CHANGED
from rkm.review.selection import STATES, UNDECIDED

Json = dict[str, Any]

BINS = 80
# The page is sent at most this many of each.
MAX_CLASSES = 5_000
MAX_REASONS = 100
MAX_UNMATCHED_ROWS = 200
MAX_EXAMPLES = 4
MAX_NEAR_THRESHOLD = 24
MAX_COPIES = 60


class Queries:
    """Questions about the table and the decisions. The caller holds the state's lock."""

    def __init__(self, state: ReviewState) -> None:
        self.state = state
        self.reviewed = state.reviewed
        self.table = state.reviewed.table
        self.filters = Filters(state)

    def totals(self) -> Json:
        """Return the counts that the page shows in every view."""
        flagged = self.table.flagged
        store = self.state.store
        return {
            "all": self._count_by_state(np.ones_like(flagged)),
            "flagged": self._count_by_state(flagged),
            "relabelled": int(self.state.relabelled().sum()),
            "missing": int((~self.state.available).sum()),
            "changed": int(self.state.changed.sum()),
            "clean": int(self.state.chosen.sum()),
            "substitutes": int(self.state.substitutes().sum()),
            "unmatched": len(store.unmatched),
            "lost": len(store.lost),
            "lostNames": list(islice(store.lost, MAX_EXAMPLES)),
            "vanished": len(store.vanished),
        }

    def overview(self) -> Json:
        """Return the counts by finding and by class, and the decisions that match no image."""
        rows = self.filters.rows
        findings = [
            {"name": name, "examples": rows({"finding": name})[:MAX_EXAMPLES].tolist()}
            | self._count_by_state(mask)
            for name, mask in self.table.findings.items()
        ]
        unmatched = [
            {
                "line": row.line,
                "path": row.record.path,
                "decision": row.decided and row.decided.decision,
            }
            for row in self.state.store.unmatched[:MAX_UNMATCHED_ROWS]
        ]
        return {"findings": findings, "unmatched": unmatched} | self._count_by_class()

    def about_table(self) -> Json:
        """Return what the table has, which decides the menus and buttons that the page offers."""
        return {
            "scores": list(self.filters.scores),
            "reasons": self.filters.reason_counts.most_common(MAX_REASONS),
            "hasQuality": bool(np.isfinite(self.table.quality).any()),
            "hasDrawings": self.reviewed.annotations.has_drawings,
            "hasSuggestions": any(self.table.suggestions),
            "hasCopies": len(self.state.selection.best_first) > 0,
        }

    def histogram(self, score: str) -> Json:
        """Return the flagged and unflagged counts of each bin, and the scan's threshold.

        The bins cover the bulk of the scores and the threshold. The outer ones also hold all the
        scores that lie further out.
        """
        values = self.filters.score(score)
        is_known = ~np.isnan(values)
        flagged = self.filters.having("flagged" if score == OVERALL else score)[is_known]
        values = values[is_known]
        threshold = _threshold_between(values[~flagged], values[flagged])
        low = min(float(np.quantile(values, 0.001, method="lower")), threshold)
        width = max(threshold - low, 0.1)
        high = float(np.clip(values.max(), low + 1.25 * width, low + 4 * width))
        positions = (values.clip(low, high) - low) / (high - low)
        bins = np.minimum(positions * BINS, BINS - 1).astype(int)
        return {
            "low": low,
            "high": high,
            "threshold": threshold,
            "beyond": bool(values.max() > high),
            "flagged": np.bincount(bins[flagged], minlength=BINS).tolist(),
            "unflagged": np.bincount(bins[~flagged], minlength=BINS).tolist(),
        }

    def around_threshold(self, score: str, threshold: str) -> Json:
        """Return each side's count, its nearest rows, and how many its bulk button would decide."""
        above = self.filters.rows({"score": score, "above": threshold})
        below = self.filters.rows({"score": score, "below": threshold})
        undecided = self.state.states == UNDECIDED
        to_keep = undecided & self.filters.flagged_only_by(score)
        return {
            "above": {
                "total": len(above),
                "undecided": int(undecided[above].sum()),
                "rows": above[::-1][:MAX_NEAR_THRESHOLD].tolist(),
            },
            "below": {
                "total": len(below),
                "undecided": int(to_keep[below].sum()),
                "rows": below[:MAX_NEAR_THRESHOLD].tolist(),
            },
        }

    def cards(self, rows: Sequence[int]) -> list[Json]:
        return [self._card(row) for row in rows]

    def details(self, row: int) -> Json:
        """Return the row's card with those of its group of copies, which always include its own."""
        group = self.state.group(row)
        shown = group[:MAX_COPIES]
        if group and row not in shown:
            shown = [shown[0], row, *shown[1:-1]]
        return self._card(row) | {
            "copies": self.cards(shown),
            "copyCount": len(group),
            "group": int(self.state.selection.groups[row]),
        }

    def content(self, row: int) -> str:
        """Return a text that changes with the row's file, by which the page renews its image."""
        fault = self.reviewed.known_fault(row)
        if fault not in (None, CHANGED):
            return str(fault)
        return self.reviewed.index.known.get(self.reviewed.names[row], "")[:16]

    def _card(self, row: int) -> Json:
        table = self.table
        decided = self.state.decided(row)
        size = table.sizes[row]
        quality = float(table.quality[row])
        scores = {name: float(values[row]) for name, values in self.filters.scores.items()}
        return {
            "row": row,
            "path": self.reviewed.names[row],
            "reason": table.reasons[row],
            "findings": table.findings_of(row),
            "scores": {name: value for name, value in scores.items() if not np.isnan(value)},
            "quality": quality if np.isfinite(quality) else None,
            "fault": self.reviewed.known_fault(row),
            "content": self.content(row),
            "size": size.tolist() if np.isfinite(size).all() else None,
            "label": self.reviewed.labels[row],
            "suggestion": table.suggestions[row],
            "decision": decided.decision if decided else "",
            "newLabel": decided.label if decided else "",
            "role": self._role(row),
        }

    def _role(self, row: int) -> str:
        """Return what has become of an undecided copy, where that is not what its flag says.

        A "substitute" is in the clean set instead of its group's representative, which is then
        "replaced". Any other image has an empty role.
        """
        group = self.state.group(row)
        chosen = self.state.chosen
        if not group or self.state.states[row] != UNDECIDED:
            return ""
        if row != self.state.selection.groups[row]:
            return "substitute" if chosen[row] else ""
        return "replaced" if not chosen[row] and chosen[group].any() else ""

    def _count_by_state(self, mask: np.ndarray) -> Json:
        counts = np.bincount(self.state.states[mask], minlength=len(STATES)).tolist()
        return {"total": sum(counts), **dict(zip(STATES, counts, strict=True))}

    def _count_by_class(self) -> Json:
        """Return the counts of the classes that have the most left to decide on."""
        state = self.state
        flagged = self.table.flagged
        masks = {
            "total": np.ones_like(flagged),
            "flagged": flagged,
            "undecided": flagged & (state.states == UNDECIDED),
            "reject": state.states == STATES[REJECT],
        }
        names = list(state.class_codes)
        counts = {
            key: np.bincount(state.classes[mask], minlength=len(names))
            for key, mask in masks.items()
        }
        order = np.argsort(-counts["undecided"], kind="stable")
        order = order[counts["total"][order] > 0]
        classes = [
            {"name": names[code]} | {key: int(counts[key][code]) for key in counts}
            for code in order[:MAX_CLASSES]
        ]
        return {"classes": classes, "classCount": len(order)}


def _threshold_between(unflagged: np.ndarray, flagged: np.ndarray) -> float:
    """Return a threshold that flags the same scores, since the table does not record its own.

    It is 1, the scan's default, if that does.
    """
    low = unflagged.max(initial=-np.inf)
    high = flagged.min(initial=np.inf)
    if low <= 1 <= high:
        return 1.0
    return float(low if len(unflagged) else high - 0.001)
