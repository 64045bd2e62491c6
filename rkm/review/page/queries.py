"""The answers to the page's questions: counts, filters, histograms, cards and similar images."""

import re
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from rkm.io.decisions.table import REJECT
from rkm.io.names import folded
from rkm.review.page.state import ReviewState
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import DUPLICATE, STATES, UNDECIDED
from rkm.scan.table import LEAK, UNREADABLE
from rkm.utils.errors import RKMError, parameter
from rkm.utils.threads import interrupts_deferred

Json = dict[str, Any]

OVERALL = "score"  # the name of the score over all checks
MAX_SCORE = 1e9  # This stands for an infinite score, which JSON cannot hold.
BINS = 80
# The page is sent at most this many of each.
MAX_CLASSES = 5_000
MAX_UNMATCHED_ROWS = 200
MAX_EXAMPLES = 4
MAX_NEAR_THRESHOLD = 24
MAX_COPIES = 12
MAX_NEIGHBOURS = 9

FLOAT32_ROWS = 2**14  # This many embeddings are converted to float32 at once.
SURROGATES = re.compile(r"[\ud800-\udfff]")  # These stand for the bytes of a name that is no UTF-8.


class Queries:
    """Questions about the table and the decisions. The caller holds the state's lock."""

    def __init__(self, state: ReviewState) -> None:
        self.state = state
        self.reviewed = state.reviewed
        self.table = state.reviewed.table
        self.scores = {
            name: values.clip(-MAX_SCORE, MAX_SCORE) for name, values in self.table.scores.items()
        }
        self._orders: dict[str, np.ndarray] = {}

    def totals(self) -> Json:
        """Return the counts that the page shows in every view."""
        flagged = self.table.flagged
        store = self.state.store
        return {
            "all": self._count_by_state(np.ones_like(flagged)),
            "flagged": self._count_by_state(flagged),
            "relabelled": int(self.state.relabelled().sum()),
            "missing": int((~self.reviewed.present).sum()),
            "clean": int(self.state.chosen.sum()),
            "substitutes": int(self.state.substitutes().sum()),
            "unmatched": len(store.unmatched),
            "lost": len(store.lost),
            "lostNames": list(islice(store.lost, MAX_EXAMPLES)),
        }

    def overview(self) -> Json:
        """Return the counts by finding and by class, and the decisions that match no image."""
        findings = [
            {"name": name, "examples": self.rows({"finding": name})[:MAX_EXAMPLES].tolist()}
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

    def rows(self, filters: Mapping[str, str]) -> np.ndarray:
        """Return the rows that pass all the filters, as 32-bit integers, with the worst first.

        They are ordered by the score that the filters are about, or else by the overall one.
        """
        state = self.state
        finding = filters.get("finding", "")
        decision = filters.get("decision")
        text = folded(filters.get("name", "").strip())
        score = filters.get("score", finding if finding in self.scores else "")

        mask = np.ones(len(self.reviewed), bool)
        if finding:
            mask &= self._having(finding)
        if "label" in filters:
            mask &= self._of_class(filters["label"])
        if decision == "relabelled":
            mask &= state.relabelled()
        elif decision:
            mask &= state.states == STATES.get(decision, -1)
        if text:
            mask &= np.array([text in name for name in self._folded_names])
        if "group" in filters:
            mask &= state.selection.groups == _number(filters["group"])
        if "above" in filters:
            mask &= self._score(score) > _number(filters["above"])
        if "below" in filters:
            mask &= self._score(score) <= _number(filters["below"])
        if "alone" in filters:
            mask &= self._flagged_only_by(score)
        order = self._order(score)
        return order[mask[order]]

    def histogram(self, score: str) -> Json:
        """Return the flagged and unflagged counts of each bin, and the scan's threshold.

        The bins cover the bulk of the scores and the threshold. The outer ones also hold all the
        scores that lie further out.
        """
        values = self._score(score)
        is_known = ~np.isnan(values)
        flagged = self._having("flagged" if score == OVERALL else score)[is_known]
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
        above = self.rows({"score": score, "above": threshold})
        below = self.rows({"score": score, "below": threshold})
        undecided = self.state.states == UNDECIDED
        return {
            "above": {
                "total": len(above),
                "undecided": int(undecided[above].sum()),
                "rows": above[::-1][:MAX_NEAR_THRESHOLD].tolist(),
            },
            "below": {
                "total": len(below),
                "undecided": int((undecided & self._flagged_only_by(score))[below].sum()),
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

    def _card(self, row: int) -> Json:
        table = self.table
        decided = self.state.decided(row)
        size = table.sizes[row]
        scores = {name: float(values[row]) for name, values in self.scores.items()}
        return {
            "row": row,
            "path": self.reviewed.names[row],
            "reason": table.reasons[row],
            "findings": table.findings_of(row),
            "scores": {name: value for name, value in scores.items() if not np.isnan(value)},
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

    def _having(self, finding: str) -> np.ndarray:
        """Return whether each row has a finding, or passes another entry of the page's menu."""
        flagged = self.table.flagged
        if finding == "substitute":
            return self.state.substitutes()
        others = {"flagged": flagged, "unflagged": ~flagged, "missing": ~self.reviewed.present}
        return (others | self.table.findings).get(finding, np.zeros_like(flagged))

    def _of_class(self, wanted: str) -> np.ndarray:
        # An address has a replacement character for each byte of a name that is no UTF-8.
        codes = [
            code
            for label, code in self.state.class_codes.items()
            if SURROGATES.sub("\ufffd", label) == wanted
        ]
        return np.isin(self.state.classes, codes)

    def _flagged_only_by(self, score: str) -> np.ndarray:
        """Return whether each row is flagged by this score, and by no other."""
        if score == OVERALL:
            return self.table.flagged
        findings = self.table.findings
        others = [findings[name] for name in findings if name != score and name in self.scores]
        if score != DUPLICATE:
            others.append(self._having(LEAK))  # A look-alike has this finding alone.
        return self._having(score) & ~np.any(others, axis=0)

    def _score(self, name: str) -> np.ndarray:
        if name not in self.scores:
            raise RKMError(f"The table has no scores named {name!r}. Choose another filter.")
        return self.scores[name]

    def _order(self, score: str) -> np.ndarray:
        """Return all rows by a score, the highest first.

        An empty name sorts by the overall score, with all flagged rows before the others. A flagged
        row without a score, such as an unreadable file, comes before all.
        """
        if score not in self._orders:
            flagged = self.table.flagged
            if score:
                values = self._score(score)
            else:
                values = self.scores.get(OVERALL, np.zeros(len(flagged)))
            values = np.where(np.isnan(values), np.where(flagged, np.inf, -np.inf), values)
            keys = (-values,) if score else (-values, ~flagged)
            self._orders[score] = np.lexsort(keys).astype("<i4")
        return self._orders[score]

    @cached_property
    def _folded_names(self) -> list[str]:
        return list(map(folded, self.reviewed.names))


class Neighbours:
    """Each image's most similar ones, by the embeddings that the scan left in its cache.

    Loading the embeddings takes seconds, so the first question starts it in the background.
    """

    def __init__(self, reviewed: ReviewedSet, backbone: str | None) -> None:
        self.reviewed = reviewed
        self.backbone = backbone
        self._embeddings: Future[np.ndarray | None] = Future()
        self._loader = threading.Thread(target=self._load)
        self._started = threading.Lock()  # The first question takes it, and never releases it.

    def of(self, row: int) -> Json:
        """Return the nearest `rows`, a `note` on why there are none, or that it is `loading`."""
        if not self.reviewed.hashes[row]:
            return {"note": "This table has no features for it. That of `rkm scan` has."}
        if self._started.acquire(blocking=False):
            self._loader.start()
        if not self._embeddings.done():
            return {"loading": True}
        error = self._embeddings.exception()
        if error:
            cause = error if isinstance(error, RKMError) else repr(error)
            return {"note": f"The scan's features could not be loaded: {cause}"}

        embeddings = self._embeddings.result()
        rescan = "Run `rkm scan` on these images, and then start the review again"
        if embeddings is None:
            backbone = parameter("backbone")
            return {"note": f"The cache has no features. {rescan}, with the same {backbone}."}
        if not embeddings[row].any():
            was_unreadable = UNREADABLE in self.reviewed.table.findings_of(row)
            advice = "It was unreadable" if was_unreadable else rescan
            return {"note": f"The cache has no features for this image. {advice}."}
        return {"rows": nearest(embeddings, row).tolist()}

    def wait(self) -> None:
        """Let the loading end, since a process that exits while a thread is in torch aborts."""
        if self._loader.is_alive():
            with interrupts_deferred():
                self._loader.join()

    def _load(self) -> None:
        try:
            from rkm.scan.features import cached_embeddings  # This import loads torch.

            self._embeddings.set_result(cached_embeddings(self.reviewed.hashes, self.backbone))
        except Exception as error:
            self._embeddings.set_exception(error)


def nearest(embeddings: np.ndarray, row: int) -> np.ndarray:
    """Return the other rows that are nearest to this one by their cosine, the nearest first.

    The embeddings have unit length. A row of zeros is an image without one, and is never returned.
    """
    query = embeddings[row].astype(np.float32)
    starts = range(0, len(embeddings), FLOAT32_ROWS)
    cosines = np.concatenate(
        [embeddings[start : start + FLOAT32_ROWS].astype(np.float32) @ query for start in starts]
    )
    orthogonal = np.flatnonzero(cosines == 0)
    absent = orthogonal[~embeddings[orthogonal].any(axis=1)]
    cosines[absent] = -np.inf
    cosines[row] = -np.inf
    best = np.argpartition(-cosines, min(MAX_NEIGHBOURS, len(cosines) - 1))[:MAX_NEIGHBOURS]
    best = best[np.argsort(-cosines[best], kind="stable")]
    return best[np.isfinite(cosines[best])]


def _threshold_between(unflagged: np.ndarray, flagged: np.ndarray) -> float:
    """Return a threshold that flags the same scores, since the table does not record its own.

    It is 1, the scan's default, if that does.
    """
    low = unflagged.max(initial=-np.inf)
    high = flagged.min(initial=np.inf)
    if low <= 1 <= high:
        return 1.0
    return float(low if len(unflagged) else high - 0.001)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise RKMError(f"{text!r} is no number. Clear the filter.") from None
