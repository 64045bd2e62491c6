"""The state of a review: each row's decision and class, the reviewer's actions, and their undo."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rkm.io.decisions.table import KEEP, REJECTED, Decision, checked_label, checked_new_label
from rkm.io.names import folded
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import NO_GROUP, STATES, UNDECIDED, Selection, availability
from rkm.review.store import Changes, DecisionStore
from rkm.utils.errors import RKMError

ACTIONS = (
    "keep",  # Keep the images, each instead of any copy of it that was kept.
    "reject",
    "clear",  # Make the images undecided.
    "relabel",  # Keep the images under a given label.
    "accept",  # Keep the images under the labels that the scan suggests.
    "prefer",  # Keep one image, and reject all its copies.
    "keep_too",  # Keep the images, and also the copies that stand for their groups now.
    "reject_group",  # Reject the images with all their copies.
)
MAX_UNDO_IMAGES = 5_000_000  # The oldest changes are forgotten once all hold more than this.
# Up to this many images are hashed anew when they are decided on. A larger decision is about the
# table's findings, and so about the content that the scan saw or the page has shown since.
MAX_REHASHED = 1_000


class UndoStep(NamedTuple):
    before: Changes
    after: Changes
    hashes: dict[str, str]  # the content that each image had when it was decided on
    rows: Sequence[int]  # the rows that the reviewer chose, to which an undo returns


class ActionResult(NamedTuple):
    number: int | None  # the number by which the change is undone, or None if nothing changed
    changed: int  # how many images have another decision now
    passed_over: int = 0  # how many images an undo left alone, since they were decided on again
    replaced: int = 0  # how many of the chosen images had another decision before
    rows: Sequence[int] = ()  # the chosen rows of a change that was undone
    entered: Sequence[str] = ()  # copies that have taken the place of an image that was decided on
    left: Sequence[str] = ()  # copies that have left the clean set in favour of a kept one


class ReviewState:
    """The decisions of a store as arrays over the table's rows. Every caller must hold `lock`.

    `states` has each row's value in `STATES`, `classes` the code of its class after any
    relabelling, and `chosen` whether it is in the clean set. `available` and `changed` are the
    masks of `availability`.
    """

    def __init__(self, reviewed: ReviewedSet, store: DecisionStore) -> None:
        self.reviewed = reviewed
        self.store = store
        self.lock = threading.Lock()
        self.version = 0  # This rises with each change, whoever made it.
        self.selection = Selection(reviewed)
        self.class_codes = {label: code for code, label in enumerate(sorted(set(reviewed.labels)))}
        codes = [self.class_codes[label] for label in reviewed.labels]
        self._original_classes = np.array(codes, np.int32)
        self._row_of = {name: row for row, name in enumerate(reviewed.names)}
        self._members = defaultdict(list)  # the rows of each group of copies, the best first
        for row in self.selection.best_first.tolist():
            self._members[self.selection.groups[row]].append(row)
        self._faults: dict[str, str] = {}  # those of the index at the last rebuild
        self._undo_steps: dict[int, UndoStep] = {}
        self._undone: set[int] = set()
        self._numbers = itertools.count(1)
        self._rebuild_arrays()

    def refresh(self) -> None:
        """Catch up with what other programs have done to the decisions file or the images."""
        if self.store.refresh() or self._faults != self.reviewed.index.faults:
            self._rebuild_arrays()

    def decided(self, row: int) -> Decision | None:
        return self.store.decisions.get(self.reviewed.names[row])

    def relabelled(self) -> np.ndarray:
        return self.classes != self._original_classes

    def classes_in_use(self) -> list[str]:
        """Return the set's own classes, and those that a decision has added."""
        names = list(self.class_codes)
        added = {names[code] for code in np.unique(self.classes[self.relabelled()]).tolist()}
        return sorted((self.reviewed.classes.existing | added) - {""})

    def substitutes(self) -> np.ndarray:
        """Return whether each row is an undecided copy that stands in for its representative."""
        groups = self.selection.groups
        is_copy = (groups != NO_GROUP) & (groups != np.arange(len(groups)))
        return self.chosen & is_copy & (self.states == UNDECIDED)

    def group(self, row: int) -> list[int]:
        """Return the row's group of copies, with the representative first, or an empty list.

        A file that has changed since the scan is no longer known to be a copy.
        """
        if self.changed[row]:
            return []
        members = self._members.get(self.selection.groups[row], [])
        return [copy for copy in members if not self.changed[copy]]

    def decide(self, action: str, rows: Sequence[int], label: str = "") -> ActionResult:
        """Apply one of the `ACTIONS` to these rows, and save it. Only "relabel" takes a label."""
        if action not in ACTIONS:
            raise RKMError(f"{action!r} is no action. There are: {', '.join(ACTIONS)}.")
        if action == "relabel" and not label.strip():
            raise RKMError("The label is empty. Type a class.")
        if action == "relabel":
            label = self._as_spelt_before(label)
        if action == "accept":
            rows = [row for row in rows if self.reviewed.table.suggestions[row]]
        names = self.reviewed.names
        if len(rows) <= MAX_REHASHED:
            copies = [copy for group in self._groups(rows) for copy in group]
            self.reviewed.index.read([names[row] for row in {*rows, *copies[:MAX_REHASHED]}])
            self.refresh()

        def changes() -> Changes:
            by_row = self._decisions_for(action, rows, label)
            return {names[row]: decided for row, decided in by_row.items()}

        was_chosen = self.chosen
        result = self._apply(changes, rows)
        if action in ("prefer", "reject_group") or result.number is None:
            return result
        # The other actions are about the given rows, so their effect on copies is told apart.
        targets = set(rows)
        affected = np.flatnonzero(was_chosen != self.chosen).tolist()
        copies = [row for row in affected if row not in targets]
        before = self._undo_steps[result.number].before
        return result._replace(
            changed=sum(names[row] in before for row in targets) or result.changed,
            replaced=sum(before.get(names[row]) is not None for row in targets),
            entered=[names[row] for row in copies if self.chosen[row]],
            left=[names[row] for row in copies if not self.chosen[row]],
        )

    def undo(self, number: int) -> ActionResult:
        """Undo the change with this number. Undoing the result's own number redoes it.

        An image is left alone if it has been decided on since, as in another tab, or has changed.
        A duplicated tab knows the same numbers, so a second undo of one change does nothing.
        """
        if number in self._undone:
            return ActionResult(None, 0)
        step = self._undo_steps.get(number)
        if not step:
            raise RKMError("That change is too long ago to undo. Decide on its images again.")

        def changes() -> Changes:
            decisions = self.store.decisions
            hashes = self.reviewed.index.known
            return {
                name: decided
                for name, decided in step.before.items()
                if decisions.get(name) == step.after[name] and hashes[name] == step.hashes[name]
            }

        result = self._apply(changes, step.rows)
        self._undo_steps.pop(number, None)
        self._undone.add(number)
        return result._replace(passed_over=len(step.before) - result.changed, rows=step.rows)

    def restore_lost(self) -> ActionResult:
        """Bring back the decisions that were overwritten, or that vanished with their file."""
        return self._apply(lambda: {**self.store.vanished, **self.store.lost}, ())

    def discard_lost(self) -> ActionResult:
        self.store.discard_lost()
        self._rebuild_arrays()
        return ActionResult(None, 0)

    def _as_spelt_before(self, label: str) -> str:
        """Return the class in use that a typed label means, though it differs in case."""
        label = self.reviewed.classes.canonical(label)
        classes = self.classes_in_use()
        alike = [name for name in classes if folded(name) == folded(label)]
        return alike[0] if len(alike) == 1 else label

    def _decisions_for(
        self, action: str, rows: Sequence[int], label: str
    ) -> dict[int, Decision | None]:
        """Return the new decision on every row that the action affects, copies included."""
        if action == "reject":
            return dict.fromkeys(rows, REJECTED)
        if action == "clear":
            return dict.fromkeys(rows, None)
        if action == "prefer":
            return {**dict.fromkeys(self.group(rows[0]), REJECTED), rows[0]: self._kept(rows[0])}
        copies = {copy for group in self._groups(rows) for copy in group}
        if action == "reject_group":
            return dict.fromkeys(sorted({*rows, *copies}), REJECTED)
        if action == "keep_too":
            staying = [copy for copy in sorted(copies) if self.chosen[copy]]
            return {row: self._kept(row) for row in (*rows, *staying)}

        # Keeping a copy means that one, so the others of its group are no longer kept.
        decisions: dict[int, Decision | None] = {}
        for row in self._one_of_each_group(rows):
            if not self._is_kept(row):
                decisions |= {copy: None for copy in self.group(row) if self._is_kept(copy)}
            if action == "keep":
                decisions[row] = self._kept(row)
            else:
                new_label = label if action == "relabel" else self.reviewed.table.suggestions[row]
                decisions[row] = self._kept_as(row, new_label)
        return decisions

    def _groups(self, rows: Sequence[int]) -> list[list[int]]:
        """Return each group of copies that holds one of these rows."""
        examples = {self.selection.groups[row]: row for row in rows if not self.changed[row]}
        return [self.group(row) for group, row in examples.items() if group != NO_GROUP]

    def _one_of_each_group(self, rows: Sequence[int]) -> list[int]:
        """Return the rows, but of several copies only those that are kept, or else the best."""
        given = set(rows)
        spare = set()
        for group in self._groups(rows):
            copies = [row for row in group if row in given]
            best = min(copies, key=lambda row: (not self.chosen[row], self.states[row]))
            kept = {row for row in copies if self._is_kept(row)}
            spare |= set(copies) - (kept or {best})
        return [row for row in rows if row not in spare]

    def _is_kept(self, row: int) -> bool:
        decided = self.decided(row)
        return decided is not None and decided.decision == KEEP

    def _kept(self, row: int) -> Decision:
        """Return the decision that keeps the row, with any new label that it has been given."""
        decided = self.decided(row)
        return Decision(KEEP, decided.label if decided else "")

    def _kept_as(self, row: int, label: str) -> Decision:
        """Return the decision that keeps the row under this label, which must suit a folder."""
        classes = self.reviewed.classes
        label = classes.canonical(label)
        if label == self.reviewed.labels[row]:
            return Decision(KEEP, "")
        check = checked_label if label in classes.existing else checked_new_label
        return Decision(KEEP, check(label))

    def _apply(self, changes: Callable[[], Changes], rows: Sequence[int]) -> ActionResult:
        """Save the changes, bring the arrays up to date, and remember how to undo it."""
        load_count = self.store.load_count
        try:
            before = self.store.change(changes)
        finally:
            if self.store.load_count != load_count:
                self._rebuild_arrays()
        after = {name: self.store.decisions.get(name) for name in before}
        self._update_arrays(after)
        if not before:
            return ActionResult(None, 0)

        number = next(self._numbers)
        hashes = {name: self.reviewed.index.known[name] for name in before}
        self._undo_steps[number] = UndoStep(before, after, hashes, rows)
        while sum(len(step.before) for step in self._undo_steps.values()) > MAX_UNDO_IMAGES:
            del self._undo_steps[min(self._undo_steps)]
        return ActionResult(number, len(before))

    def _rebuild_arrays(self) -> None:
        self._faults = self.reviewed.index.faults.copy()
        self.available, self.changed = availability(self.reviewed.known_faults())
        self.states = np.full(len(self.reviewed), UNDECIDED, np.int8)
        self.classes = self._original_classes.copy()
        self._update_arrays(self.store.decisions)

    def _update_arrays(self, changes: Changes) -> None:
        for name, decided in changes.items():
            row = self._row_of.get(name)
            if row is None:
                continue
            self.states[row] = STATES[decided.decision] if decided else UNDECIDED
            new_label = self.reviewed.classes.canonical(decided.label) if decided else ""
            label = new_label or self.reviewed.labels[row]
            self.classes[row] = self.class_codes.setdefault(label, len(self.class_codes))
        self.chosen: np.ndarray = self.selection.chosen(self.states, self.available, self.changed)
        self.version += 1
