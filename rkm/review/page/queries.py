"""What the page asks about a review: counts, filters, histograms, and single images."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from rkm.io.names import folded
from rkm.review.page.state import ReviewState
from rkm.review.selection import STATES
from rkm.utils.errors import RKMError

Json = dict[str, Any]
FLAGGED, UNFLAGGED, OVERALL = "flagged", "unflagged", "score"
MAX_CLASSES = 5_000  # listed; those with the most left to decide
MAX_UNMATCHED = 200  # rows of the decisions that are listed
EXAMPLES, NEAR_CUT, MAX_COPIES, BINS = 4, 24, 12, 80
NO_UTF8 = re.compile(r"[\ud800-\udfff]")
LARGEST = 1e9  # stands for an infinite score, which JSON cannot hold


class Queries:
    def __init__(self, board: ReviewState) -> None:
        self.board, self.audit, self.table = board, board.audit, board.audit.table
        self.scores = {name: x.clip(-LARGEST, LARGEST) for name, x in self.table.scores.items()}
        self._orders: dict[str, np.ndarray] = {}

    def totals(self) -> Json:
        flagged = self.table.flagged
        return {
            "all": self._tally(np.ones_like(flagged)),
            "flagged": self._tally(flagged),
            "relabelled": int(self.board.relabelled().sum()),
            "missing": int((~self.audit.present).sum()),
            "clean": int(self.board.chosen.sum()),
            "substitutes": int(self.board.substitutes().sum()),
            "unmatched": len(self.board.ledger.unmatched),
            "lost": len(self.board.ledger.lost),
            "lostNames": list(islice(self.board.ledger.lost, EXAMPLES)),
        }

    def overview(self) -> Json:
        board, flagged = self.board, self.table.flagged
        findings = [
            {"name": name, "examples": self.rows({"finding": name})[:EXAMPLES].tolist()}
            | self._tally(mask)
            for name, mask in self.table.findings.items()
        ]
        masks = {
            "total": slice(None),
            "flagged": flagged,
            "undecided": flagged & (board.states == 0),
            "reject": board.states == STATES["reject"],
        }
        names = list(board.codes)
        counts = {k: np.bincount(board.classes[m], minlength=len(names)) for k, m in masks.items()}
        order = np.argsort(-counts["undecided"], kind="stable")
        order = order[counts["total"][order] > 0]
        classes = [
            {"name": names[code]} | {key: int(each[code]) for key, each in counts.items()}
            for code in order[:MAX_CLASSES]
        ]
        unmatched = [
            {"line": row.line, "path": row.record.path, "decision": row.decided and row.decided[0]}
            for row in board.ledger.unmatched[:MAX_UNMATCHED]
        ]
        return {
            "findings": findings,
            "classes": classes,
            "classCount": len(order),
            "unmatched": unmatched,
        }

    def rows(self, wanted: Mapping[str, str]) -> np.ndarray:
        """Worst first: by the score that the filter is about, or else overall."""
        board, mask = self.board, np.ones(len(self.audit), bool)
        if finding := wanted.get("finding", ""):
            mask &= self._finding(finding)
        if "label" in wanted:
            # An address holds a replacement character for each byte of a name that is no UTF-8.
            codes = board.codes.items()
            alike = [
                code for label, code in codes if NO_UTF8.sub("\ufffd", label) == wanted["label"]
            ]
            mask &= np.isin(board.classes, alike)
        if (decision := wanted.get("decision")) == "relabelled":
            mask &= board.relabelled()
        elif decision:
            mask &= board.states == STATES.get(decision, -1)
        if text := folded(wanted.get("name", "").strip()):
            mask &= np.array([text in name for name in self._folded_names])
        if "group" in wanted:
            mask &= board.selection.groups == _number(wanted["group"])
        score = wanted.get("score", finding if finding in self.scores else "")
        if "above" in wanted:
            mask &= self._score(score) > _number(wanted["above"])
        if "below" in wanted:
            mask &= self._score(score) <= _number(wanted["below"])
        if "alone" in wanted:
            mask &= self._flagged_only_by(score)
        order = self._order(score)
        return order[mask[order]]

    def histogram(self, score: str) -> Json:
        """Of the bulk of the scores and the cut. The last bin also holds all that lie further."""
        values = self._score(score)
        known, found = ~np.isnan(values), self._finding(FLAGGED if score == OVERALL else score)
        values, found = values[known], found[known]
        cut = _cut_between(values[~found], values[found])
        low = min(float(np.quantile(values, 0.001, method="lower")), cut)
        span = max(cut - low, 0.1)
        high = float(np.clip(values.max(), low + 1.25 * span, low + 4 * span))
        bins = np.minimum((values.clip(low, high) - low) / (high - low) * BINS, BINS - 1)
        flagged, others = (
            np.bincount(bins[m].astype(int), minlength=BINS) for m in (found, ~found)
        )
        return {
            "low": low,
            "high": high,
            "cut": cut,
            "beyond": bool(values.max() > high),
            "flagged": flagged.tolist(),
            "unflagged": others.tolist(),
        }

    def cut(self, score: str, at: str) -> Json:
        """Each side's nearest images, and how many of it a bulk decision would take."""
        above, below = (self.rows({"score": score, side: at}) for side in ("above", "below"))
        undecided = self.board.states == 0
        return {
            "above": {
                "total": len(above),
                "open": int(undecided[above].sum()),
                "rows": above[::-1][:NEAR_CUT].tolist(),
            },
            "below": {
                "total": len(below),
                "open": int((undecided & self._flagged_only_by(score))[below].sum()),
                "rows": below[:NEAR_CUT].tolist(),
            },
        }

    def cards(self, rows: Sequence[int]) -> list[Json]:
        return [self._card(row) for row in rows]

    def details(self, row: int) -> Json:
        group = self.board.group(row)
        shown = group if row in group[:MAX_COPIES] else [group[0], row, *group[1:]] if group else []
        return self._card(row) | {
            "copies": self.cards(shown[:MAX_COPIES]),
            "copyCount": len(group),
            "group": int(self.board.selection.groups[row]),
        }

    def _card(self, row: int) -> Json:
        table, decided = self.table, self.board.decided(row)
        size = table.sizes[row]
        return {
            "row": row,
            "path": self.audit.names[row],
            "reason": table.reasons[row],
            "findings": table.findings_of(row),
            "scores": {k: float(x[row]) for k, x in self.scores.items() if not np.isnan(x[row])},
            "size": size.tolist() if np.isfinite(size).all() else None,
            "label": self.audit.labels[row],
            "suggestion": table.suggestions[row],
            "decision": decided.decision if decided else "",
            "newLabel": decided.label if decided else "",
            "role": self._role(row),
        }

    def _role(self, row: int) -> str:
        """What an undecided copy is in its group, where that is not what its flag says."""
        group, chosen = self.board.group(row), self.board.chosen
        if not group or self.board.states[row]:
            return ""
        if row != self.board.selection.groups[row]:
            return "substitute" if chosen[row] else ""
        return "replaced" if not chosen[row] and chosen[group].any() else ""

    def _tally(self, mask: np.ndarray) -> Json:
        counts = np.bincount(self.board.states[mask], minlength=len(STATES)).tolist()
        return {"total": sum(counts), **dict(zip(STATES, counts, strict=True))}

    def _finding(self, name: str) -> np.ndarray:
        flagged = self.table.flagged
        if name == "substitute":
            return self.board.substitutes()
        special = {FLAGGED: flagged, UNFLAGGED: ~flagged, "missing": ~self.audit.present}
        return (special | self.table.findings).get(name, np.zeros_like(flagged))

    def _flagged_only_by(self, score: str) -> np.ndarray:
        """The images whose every flag would go with this score's."""
        if score == OVERALL:
            return self.table.flagged
        others = [x for k, x in self.table.findings.items() if k != score and k in self.scores]
        return self._finding(score) & ~np.any(others, axis=0)

    def _score(self, name: str) -> np.ndarray:
        if name not in self.scores:
            raise RKMError(f"The table has no scores named {name!r}. Choose another filter.")
        return self.scores[name]

    def _order(self, score: str) -> np.ndarray:
        """Without a score's name: flagged before unflagged, and unreadable before all."""
        if score not in self._orders:
            flagged = self.table.flagged
            values = self._score(score) if score else self.scores.get(OVERALL, flagged * 0.0)
            values = np.where(np.isnan(values), np.where(flagged, np.inf, -np.inf), values)
            keys = (-values,) if score else (-values, ~flagged)
            self._orders[score] = np.lexsort(keys).astype("<i4")
        return self._orders[score]

    @cached_property
    def _folded_names(self) -> list[str]:
        return list(map(folded, self.audit.names))


def _cut_between(unflagged: np.ndarray, flagged: np.ndarray) -> float:
    """The table does not say where its cut was. This one flags the same, and is 1 if that does."""
    low, high = unflagged.max(initial=-np.inf), flagged.min(initial=np.inf)
    if low <= 1 <= high:
        return 1.0
    return float(low if len(unflagged) else high - 0.001)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise RKMError(f"{text!r} is no number. Clear the filter.") from None
