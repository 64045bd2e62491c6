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
from rkm.numerics.feedback import Decisions, rank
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
        scanned, features = result.scanned, result.scanned.features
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
        decisions = Decisions(decided.kept, decided.rejected, classes, new_classes)
        ranking = rank(views, prior, decisions)

        extended = _Extended(table)
        for each in ranking.like_relabelled:
            for row, example in each.suspects(views).items():
                extended.add(row, WRONG_LABEL, example, class_names[new_classes[example]])
            if WRONG_LABEL in table:
                # In a check's column, only a finding may score above the scan's threshold.
                is_suspect = each.scores > 1
                scores_of_suspects = threshold * each.scores[is_suspect]
                extended.raise_scores(WRONG_LABEL, each.rows[is_suspect], scores_of_suspects)
        for each in ranking.like_rejected:
            for row, example in each.suspects(views).items():
                extended.add(row, LIKE_REJECTED, example)
            extended.raise_scores(LIKE_REJECTED, each.rows, each.scores)

        rest = [by_score[mask[by_score]] for mask in (decided.rejected, decided.kept)]
        order = np.concatenate([ranking.order, *rest])
        extended.table["learnt_rank"] = (order.argsort() + 1).tolist()
        return cls(extended.table, order, _summary(decided, extended.examples))


class _Extended:
    """A copy of a table, which takes the learnt findings."""

    def __init__(self, table: Columns) -> None:
        count = len(table["path"])
        self.table = {name: list(cells) for name, cells in table.items()}
        self.table |= {LIKE_REJECTED: [None] * count, "learnt_findings": [""] * count}
        self.examples: dict[str, list[str]] = defaultdict(list)  # as each finding has named them

    def add(self, row: int, finding: str, example: int, new_label: str = "") -> None:
        """Give a row the finding, unless it has that already."""
        table = self.table
        if finding in table["findings"][row].split():
            return
        self.examples[finding].append(table["path"][example])
        reason = resemblance_reason(table["path"][example], new_label)
        table["reason"][row] = "; ".join(filter(None, [table["reason"][row], reason]))
        for column in ("findings", "learnt_findings"):
            table[column][row] = f"{table[column][row]} {finding}".strip()
        table["suggested_label"][row] = new_label or table["suggested_label"][row]

    def raise_scores(self, column: str, rows: np.ndarray, scores: np.ndarray) -> None:
        cells = self.table[column]
        for row, score in zip(rows.tolist(), scores.tolist(), strict=True):
            cells[row] = max(score, cells[row] or 0.0)


def _summary(decided: SetDecisions, examples: Mapping[str, list[str]]) -> str:
    undecided = plural(decided.words.count(""), "undecided image")
    lines = [
        f"Ranked {undecided} by the scan and the decisions: {decided.kept.sum():,} kept, "
        f"{decided.rejected.sum():,} rejected.",
        *(tally(finding, [f"like {x}" for x in names]) for finding, names in examples.items()),
    ]
    if examples:
        lines.append("  These findings flag nothing: such an image stays unless you reject it.")
    return "\n".join(map(printable, lines))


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
