"""A simulated reviewer, who works through the queue of the review page and decides by the truth."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rkm import Scanner
from rkm.io.decisions import KEEP, REJECT
from rkm.io.labels import numbered
from rkm.review.page.suggestions import Decided, Suggestions
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import STATES, UNDECIDED

Row = dict[str, Any]

BATCH = 10  # The reviewer decides this many images between rankings.
VIEWS = (50, 100)
SLIPS = 0.1  # the share of wrong decisions of a careless reviewer
N_SHOWN = 6  # This many bad images are rejected out of the blue, to see which others come up.


class Review:
    """A scan of a folder, and the page's suggestions for it."""

    def __init__(self, images: Path, table: Path, checks: str | None = None) -> None:
        Scanner(checks).fit(images).write_table(table)
        self.reviewed = ReviewedSet(images, table)
        self.suggestions = Suggestions(self.reviewed, None)
        self.class_names, self.classes = numbered(self.reviewed.labels)
        self.suggestions.similar([0])
        self.suggestions.wait()

    def queue(self, states: np.ndarray, classes: np.ndarray | None = None) -> np.ndarray:
        classes = self.classes if classes is None else classes
        queue = self.suggestions.queue(Decided(states, classes, self.class_names.tolist()))
        if queue.note:
            raise SystemExit(queue.note)
        return queue.rows

    def no_decisions(self) -> np.ndarray:
        return np.full(len(self.reviewed), UNDECIDED)


def figures(review: Review, bad: np.ndarray, part: np.ndarray, seeds: list[int]) -> Iterator[Row]:
    """Yield a row for a reviewer without slips, and one for each seed of a careless reviewer.

    `bad` and `part` are masks over the table's rows. The reviewer is shown only those of `part`.
    """
    order = review.reviewed.table.order
    fixed = np.cumsum(bad[order[part[order]]])
    common = {"images": part.sum(), "bad": bad[part].sum()}
    common |= {f"fixed_{count}": fixed[:count][-1] for count in VIEWS}
    yield common | {"slips": 0} | _work_through(review, bad, bad, part)
    for seed in seeds:
        rejects = bad ^ (np.random.default_rng(seed).random(len(bad)) < SLIPS)
        yield common | {"slips": SLIPS} | _work_through(review, bad, rejects, part)


def from_examples(review: Review, bad: np.ndarray, part: np.ndarray, seed: int) -> Row:
    """Reject a few bad images at random, keep none, and count the suspects and the true ones."""
    states = review.no_decisions()
    shown = np.random.default_rng(seed).permutation(np.flatnonzero(bad & part))[:N_SHOWN]
    states[shown] = STATES[REJECT]
    rows = review.queue(states)
    return _suspects(review, rows[part[rows]], bad)


def _work_through(review: Review, bad: np.ndarray, rejects: np.ndarray, part: np.ndarray) -> Row:
    """Count the bad images among those seen, and after the first count also the suspects."""
    states = review.no_decisions()
    found: Row = {}
    for seen in range(0, VIEWS[-1], BATCH):
        rows = review.queue(states)
        rows = rows[part[rows]]
        if seen == VIEWS[0]:
            found |= _suspects(review, rows, bad)
        batch = rows[:BATCH]
        states[batch] = np.where(rejects[batch], STATES[REJECT], STATES[KEEP])
        if seen + BATCH in VIEWS:
            found[f"learning_{seen + BATCH}"] = bad[states != UNDECIDED].sum()
    return found


def _suspects(review: Review, rows: np.ndarray, bad: np.ndarray) -> Row:
    suspects = list(review.suggestions.hints(rows.tolist()))
    return {"left": bad[rows].sum(), "suspects": len(suspects), "true": bad[suspects].sum()}
