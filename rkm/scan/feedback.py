"""What a review's decisions add to a scan: the order of its table, and the learnt findings.

The decisions change neither `flagged` nor `score`, so an image never enters or leaves the clean set
for its likeness to another. `rkm.numerics.feedback` does the learning.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from rkm.io.decisions import SetDecisions
from rkm.io.labels import numbered
from rkm.io.names import folded
from rkm.numerics.feedback import Decisions, Resemblance, rank
from rkm.numerics.similarity import Views
from rkm.scan.result import Columns, ScanResult, tally
from rkm.scan.table import LIKE_REJECTED, UNREADABLE, prior_of, resemblance_reason
from rkm.utils.progress import plural, printable

WRONG_LABEL = "wrong_label"


class Feedback(NamedTuple):
    """A scan's table and summary, as the decisions extend them."""

    table: Columns
    order: np.ndarray  # the undecided images from the worst, then the rejected, then the kept
    summary: str  # the lines that follow the scan's own

    @classmethod
    def of(
        cls, result: ScanResult, table: Columns, threshold: float, decided: SetDecisions
    ) -> Self:
        """Rank the images of `table`, which is that of `result` at this threshold."""
        scanned, count = result.scanned, len(decided.words)
        features = scanned.features
        views = Views.of(*(scanned.spread(x, 0) for x in (features.embeddings, features.textures)))
        by_score = np.argsort(-result.scores(), kind="stable")
        scores = {name: scanned.spread(x.scores, np.nan) for name, x in result.results.items()}
        findings = {
            name: scanned.spread(x, False) for name, x in result.findings(threshold).items()
        }
        findings[UNREADABLE] = ~views.known
        prior = prior_of(by_score, scores, findings, _groups(table))
        class_names, classes = numbered([*table["label"], *_new_labels(table["label"], decided)])
        classes, new_classes = np.split(classes, 2)
        ranking = rank(
            views, prior, Decisions(decided.kept, decided.rejected, classes, new_classes)
        )

        extended = _Extended(table, threshold)
        for resemblance in ranking.like_relabelled:
            suspects = resemblance.suspects(views)
            labels = {row: class_names[new_classes[example]] for row, example in suspects.items()}
            extended.add(WRONG_LABEL, resemblance, suspects, labels)
        for resemblance in ranking.like_rejected:
            extended.add(LIKE_REJECTED, resemblance, resemblance.suspects(views), {})

        rest = [by_score[mask[by_score]] for mask in (decided.rejected, decided.kept)]
        order = np.concatenate([ranking.order, *rest])
        lines = [
            f"Ranked {plural(len(ranking.order), 'undecided image')} by the scan and the "
            f"decisions: {decided.kept.sum():,} kept, {decided.rejected.sum():,} rejected."
        ]
        lines += [tally(name, reasons) for name, reasons in extended.reasons.items()]
        if extended.reasons:
            lines.append(
                "  These findings flag nothing, so such images stay unless you reject them."
            )
        ranks = np.empty(count, int)
        ranks[order] = np.arange(1, count + 1)
        return cls(
            extended.table | {"learnt_rank": ranks.tolist()},
            order,
            "\n".join(map(printable, lines)),
        )


class _Extended:
    """A copy of a table, which takes the learnt findings."""

    def __init__(self, table: Columns, threshold: float) -> None:
        count = len(table["path"])
        self.table = {name: list(cells) for name, cells in table.items()}
        self.table |= {LIKE_REJECTED: [None] * count, "learnt_findings": [""] * count}
        self.threshold = threshold
        self.reasons: dict[str, list[str]] = defaultdict(list)

    def add(
        self,
        finding: str,
        resemblance: Resemblance,
        examples: Mapping[int, int],
        labels: Mapping[int, str],
    ) -> None:
        """Give the finding to each suspect that lacks it, and raise the scores in its column."""
        table = self.table
        # In a check's column, a finding must score above the scan's threshold.
        scores = resemblance.scores * (1 if finding == LIKE_REJECTED else self.threshold)
        for row, score in zip(resemblance.rows.tolist(), scores.tolist(), strict=True):
            if finding in table:
                table[finding][row] = max(score, table[finding][row] or 0.0)
        for row, example in examples.items():
            if finding in table["findings"][row].split():
                continue
            reason = resemblance_reason(table["path"][example], labels.get(row, ""))
            self.reasons[finding].append(reason.rpartition(", which was ")[0])
            table["reason"][row] = "; ".join(filter(None, [table["reason"][row], reason]))
            for column in ("findings", "learnt_findings"):
                table[column][row] = f"{table[column][row]} {finding}".strip()
            if row in labels:
                table["suggested_label"][row] = labels[row]


def _groups(table: Columns) -> np.ndarray:
    """Return the representative of each image's group of copies, or -1."""
    rows = {name: row for row, name in enumerate(table["path"])}
    groups = np.array([rows.get(name, -1) for name in table["duplicate_of"]])
    representatives = groups[groups >= 0]
    groups[representatives] = representatives
    return groups


def _new_labels(labels: list[str], decided: SetDecisions) -> list[str]:
    """Return each image's class after the review. A typed one may differ from a class in case."""
    spellings = {folded(label): label for label in labels}
    existing = set(labels)
    new_labels = list(labels)
    for row, label in decided.labels.items():
        new_labels[row] = label if label in existing else spellings.get(folded(label), label)
    return new_labels
