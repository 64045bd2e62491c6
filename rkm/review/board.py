"""The decisions of a review, row by row, and the changes that can be undone."""

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rkm.curating.audit import Audit
from rkm.curating.ledger import Changes, Ledger
from rkm.datasets.decisions import KEEP, REJECT, Decision, checked_label
from rkm.runtime.errors import RKMError

STATES = {"undecided": 0, KEEP: 1, REJECT: 2}
REMEMBERED = 5_000_000  # images, over all the changes that can be undone


class Change(NamedTuple):
    before: Changes
    after: Changes


class Done(NamedTuple):
    number: int | None  # by which it is undone; None if nothing changed
    changed: int
    passed_over: int = 0  # images that an undo left, since they were decided on again


class Board:
    """Its callers hold `lock`."""

    def __init__(self, audit: Audit, ledger: Ledger) -> None:
        self.audit, self.ledger, self.lock = audit, ledger, threading.Lock()
        self.version = 0  # rises with each change, whoever made it
        self.codes = {label: code for code, label in enumerate(sorted({*audit.labels}))}
        self._own = np.array([self.codes[label] for label in audit.labels], np.int32)
        self._rows = {name: row for row, name in enumerate(audit.names)}
        self._changes: dict[int, Change] = {}
        self._numbers = itertools.count(1)
        self._mirror_all()

    def refresh(self) -> None:
        if self.ledger.refresh():
            self._mirror_all()

    def decided(self, row: int) -> Decision | None:
        return self.ledger.decisions.get(self.audit.names[row])

    def relabelled(self) -> np.ndarray:
        return self.classes != self._own

    def decide(self, action: str, rows: Sequence[int], label: str = "") -> Done:
        table, names = self.audit.table, self.audit.names
        rejected = Decision(REJECT, "")

        def keep(row: int) -> Decision:
            return Decision(KEEP, earlier.label if (earlier := self.decided(row)) else "")

        def relabel(row: int, label: str) -> Decision:
            return Decision(KEEP, "" if label == self.audit.labels[row] else checked_label(label))

        each: dict[str, Callable[[int], Decision | None]] = {
            "keep": keep,
            "reject": lambda row: rejected,
            "clear": lambda row: None,
            "relabel": lambda row: relabel(row, label),
            "accept": lambda row: relabel(row, table.suggestions[row]),
            "prefer": lambda row: keep(row) if row == preferred else rejected,
        }
        if action not in each:
            raise RKMError(f"{action!r} is no action. There are: {', '.join(each)}.")
        if action == "relabel" and not (label := label.strip()):
            raise RKMError("The label is empty. Type a class.")
        if action == "accept":
            rows = [row for row in rows if table.suggestions[row]]
        if action == "prefer":
            preferred = rows[0]
            rows = self.group(preferred).tolist()
        return self._apply(lambda: {names[row]: each[action](row) for row in rows})

    def undo(self, number: int) -> Done:
        """Its own number redoes it. What has been decided since, as in another tab, stands."""
        if not (change := self._changes.get(number)):
            raise RKMError("That change is too long ago to undo. Decide on its images again.")

        def back() -> Changes:
            now = self.ledger.decisions
            return {n: d for n, d in change.before.items() if now.get(n) == change.after[n]}

        done = self._apply(back)
        self._changes.pop(number, None)
        return done._replace(passed_over=len(change.before) - done.changed)

    def group(self, row: int) -> np.ndarray:
        """Its group of copies, the scan's choice first; empty if it has none."""
        keepers = self.audit.table.keepers
        rows = np.flatnonzero((keepers == keepers[row]) & (keepers >= 0))
        return rows[np.argsort(rows != keepers[row], kind="stable")]

    def _apply(self, choose: Callable[[], Changes]) -> Done:
        readings = self.ledger.readings
        try:
            before = self.ledger.change(choose)
        finally:
            if self.ledger.readings != readings:
                self._mirror_all()
        if not before:
            return Done(None, 0)
        self._mirror(after := {name: self.ledger.decisions.get(name) for name in before})
        self._changes[number := next(self._numbers)] = Change(before, after)
        while sum(len(change.before) for change in self._changes.values()) > REMEMBERED:
            del self._changes[min(self._changes)]
        return Done(number, len(before))

    def _mirror_all(self) -> None:
        self.states, self.classes = np.zeros(len(self.audit), np.int8), self._own.copy()
        self._mirror(self.ledger.decisions)

    def _mirror(self, changes: Changes) -> None:
        for name, decided in changes.items():
            if (row := self._rows.get(name)) is not None:
                self.states[row] = STATES[decided.decision] if decided else 0
                label = (decided and decided.label) or self.audit.labels[row]
                self.classes[row] = self.codes.setdefault(label, len(self.codes))
        self.version += 1
