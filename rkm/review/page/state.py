"""The decisions of a review, row by row, and the changes that can be undone."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rkm.io.decisions.table import KEEP, REJECT, Decision, checked_label, checked_new_label
from rkm.review.reviewed_set import CHANGED, ReviewedSet
from rkm.review.selection import STATES, Selection
from rkm.review.store import Changes, DecisionStore
from rkm.utils.errors import RKMError

REMEMBERED = 5_000_000  # images, over all the changes that can be undone
# Up to this many images are hashed anew when they are decided on. A larger decision is about the
# table's findings, and so about the content that the scan saw or the page has shown since.
REHASHED = 1_000
ACTIONS = ("keep", "reject", "clear", "relabel", "accept", "prefer", "keep_too", "reject_group")
REJECTED = Decision(REJECT, "")


class Change(NamedTuple):
    before: Changes
    after: Changes
    hashes: dict[str, str]  # of the images at that time


class Done(NamedTuple):
    number: int | None  # by which it is undone; None if nothing changed
    changed: int
    passed_over: int = 0  # images that an undo left, since they were decided on again
    entered: Sequence[str] = ()  # copies that have taken the place of one that was decided on
    left: Sequence[str] = ()  # copies that have left the clean set in favour of a kept one


class ReviewState:
    """Its callers hold `lock`."""

    def __init__(self, audit: ReviewedSet, ledger: DecisionStore) -> None:
        self.audit, self.ledger, self.lock = audit, ledger, threading.Lock()
        self.version = 0  # rises with each change, whoever made it
        self.codes = {label: code for code, label in enumerate(sorted({*audit.labels}))}
        self.selection = Selection(audit)
        self._own = np.array([self.codes[label] for label in audit.labels], np.int32)
        self._rows = {name: row for row, name in enumerate(audit.names)}
        self._members = defaultdict(list)  # of each group of copies, the best first
        for row in self.selection.best_first.tolist():
            self._members[self.selection.groups[row]].append(row)
        self._unopened: set[str] = set()  # the names that could not be read, when last mirrored
        self._changes: dict[int, Change] = {}
        self._numbers = itertools.count(1)
        self._mirror_all()

    def refresh(self) -> None:
        if self.ledger.refresh() or self._unopened != self.audit.index.faults.keys():
            self._mirror_all()

    def decided(self, row: int) -> Decision | None:
        return self.ledger.decisions.get(self.audit.names[row])

    def relabelled(self) -> np.ndarray:
        return self.classes != self._own

    def substitutes(self) -> np.ndarray:
        """Whether each row is an undecided copy that takes the place of the scan's choice."""
        groups = self.selection.groups
        is_copy = (groups >= 0) & (groups != np.arange(len(groups)))
        return self.chosen & is_copy & (self.states == 0)

    def group(self, row: int) -> list[int]:
        """Its group of copies, the scan's choice first; empty if it has none.

        A file that has changed since the scan is no longer known to be a copy.
        """
        members = [] if self._changed[row] else self._members.get(self.selection.groups[row], [])
        return [copy for copy in members if not self._changed[copy]]

    def decide(self, action: str, rows: Sequence[int], label: str = "") -> Done:
        if action not in ACTIONS:
            raise RKMError(f"{action!r} is no action. There are: {', '.join(ACTIONS)}.")
        if action == "relabel" and not label.strip():
            raise RKMError("The label is empty. Type a class.")
        if action == "accept":
            rows = [row for row in rows if self.audit.table.suggestions[row]]
        names = self.audit.names
        if len(rows) <= REHASHED:
            copies = [copy for group in self._groups(rows) for copy in group]
            self.audit.index.read([names[row] for row in {*rows, *copies[:REHASHED]}])
            self.refresh()
        was_chosen, targets = self.chosen, set(rows)

        def choose() -> Changes:
            return {names[row]: each for row, each in self._decisions(action, rows, label).items()}

        done = self._apply(choose)
        if action in ("prefer", "reject_group") or done.number is None:
            return done
        others = [row for row in np.flatnonzero(was_chosen != self.chosen) if row not in targets]
        changed = self._changes[done.number].after
        return done._replace(
            changed=sum(names[row] in changed for row in targets) or done.changed,
            entered=[names[row] for row in others if self.chosen[row]],
            left=[names[row] for row in others if not self.chosen[row]],
        )

    def undo(self, number: int) -> Done:
        """Its own number redoes it. What has been decided since, as in another tab, stands."""
        if not (change := self._changes.get(number)):
            raise RKMError("That change is too long ago to undo. Decide on its images again.")

        def back() -> Changes:
            now, hashes = self.ledger.decisions, self.audit.index.known
            return {
                name: decided
                for name, decided in change.before.items()
                if now.get(name) == change.after[name] and hashes[name] == change.hashes[name]
            }

        done = self._apply(back)
        self._changes.pop(number, None)
        return done._replace(passed_over=len(change.before) - done.changed)

    def restore_lost(self) -> Done:
        """Bring back the decisions that an older copy of their file has overwritten."""
        return self._apply(lambda: dict(self.ledger.lost))

    def discard_lost(self) -> Done:
        self.ledger.discard_lost()
        self._mirror_all()
        return Done(None, 0)

    def _decisions(
        self, action: str, rows: Sequence[int], label: str
    ) -> dict[int, Decision | None]:
        if action in ("reject", "clear"):
            return dict.fromkeys(rows, REJECTED if action == "reject" else None)
        copies = {copy for group in self._groups(rows) for copy in group}
        if action == "reject_group":
            return dict.fromkeys(sorted({*rows, *copies}), REJECTED)
        if action == "prefer":
            return {**dict.fromkeys(self.group(rows[0]), REJECTED), rows[0]: self._kept(rows[0])}
        if action == "keep_too":
            staying = [copy for copy in sorted(copies) if self.chosen[copy]]
            return {row: self._kept(row) for row in (*rows, *staying)}
        # Keeping a copy means that one, so the others of its group are no longer kept.
        rows = self._one_of_each_group(rows)
        decisions: dict[int, Decision | None] = {}
        for row in rows:
            if not self._is_kept(row):
                decisions |= {copy: None for copy in self.group(row) if self._is_kept(copy)}
            if action == "keep":
                decisions[row] = self._kept(row)
            else:
                new_label = label if action == "relabel" else self.audit.table.suggestions[row]
                decisions[row] = self._relabelled(row, new_label)
        return decisions

    def _groups(self, rows: Sequence[int]) -> list[list[int]]:
        """Each group of copies that has one of these rows."""
        examples = {self.selection.groups[row]: row for row in rows if not self._changed[row]}
        return [self.group(row) for group, row in examples.items() if group >= 0]

    def _one_of_each_group(self, rows: Sequence[int]) -> list[int]:
        """Of several copies among these rows: those that are kept already, or else the best."""
        wanted, spare = set(rows), set()
        for group in self._groups(rows):
            copies = [row for row in group if row in wanted]
            best = min(copies, key=lambda row: (not self.chosen[row], self.states[row]))
            kept = {row for row in copies if self._is_kept(row)}
            spare |= set(copies) - (kept or {best})
        return [row for row in rows if row not in spare]

    def _is_kept(self, row: int) -> bool:
        return (decided := self.decided(row)) is not None and decided.decision == KEEP

    def _kept(self, row: int) -> Decision:
        return Decision(KEEP, earlier.label if (earlier := self.decided(row)) else "")

    def _relabelled(self, row: int, label: str) -> Decision:
        classes = self.audit.classes
        label = classes.spelt(label)
        if label == self.audit.labels[row]:
            return Decision(KEEP, "")
        check = checked_label if label in classes.existing else checked_new_label
        return Decision(KEEP, check(label))

    def _apply(self, choose: Callable[[], Changes]) -> Done:
        readings = self.ledger.readings
        try:
            before = self.ledger.change(choose)
        finally:
            if self.ledger.readings != readings:
                self._mirror_all()
        self._mirror(after := {name: self.ledger.decisions.get(name) for name in before})
        if not before:
            return Done(None, 0)
        hashes = {name: self.audit.index.known[name] for name in before}
        self._changes[number := next(self._numbers)] = Change(before, after, hashes)
        while sum(len(change.before) for change in self._changes.values()) > REMEMBERED:
            del self._changes[min(self._changes)]
        return Done(number, len(before))

    def _mirror_all(self) -> None:
        audit = self.audit
        self._unopened = set(audit.index.faults)
        faults = [audit.known_fault(row) for row in range(len(audit))]
        self._changed = np.array([fault == CHANGED for fault in faults])
        self._available = self._changed | np.array([fault is None for fault in faults])
        self.states, self.classes = np.zeros(len(audit), np.int8), self._own.copy()
        self._mirror(self.ledger.decisions)

    def _mirror(self, changes: Changes) -> None:
        for name, decided in changes.items():
            if (row := self._rows.get(name)) is not None:
                self.states[row] = STATES[decided.decision] if decided else 0
                given = self.audit.classes.spelt(decided.label) if decided else ""
                label = given or self.audit.labels[row]
                self.classes[row] = self.codes.setdefault(label, len(self.codes))
        self.chosen: np.ndarray = self.selection.chosen(self.states, self._available, self._changed)
        self.version += 1
