"""Which images make the clean set, given the scan's findings and the reviewer's decisions.

`Selection` holds the rule, which the page applies after every decision. `Choice` applies it for an
export, and also says why each of the other images is left out.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rkm.io.decisions.table import KEEP, REJECT, Decision
from rkm.io.layouts.words import TRAIN, role_of
from rkm.io.names import CLOSED
from rkm.review.reviewed_set import CHANGED, ReviewedSet
from rkm.scan.table import LEAK, LIKE_REJECTED, SPANS, UNREADABLE

# A row's state is its decision as a number, so that an array can hold those of a whole set.
UNDECIDED = 0
STATES = {"undecided": UNDECIDED, KEEP: 1, REJECT: 2}
NO_GROUP = -1
DUPLICATE = "duplicate"
COPY_FINDINGS = (DUPLICATE, *SPANS)  # These say only that there is another image like it.
# An image may be left out for these causes, for a finding, or for a fault of its file.
WAS_REJECTED = "rejected"
NOT_IN_TABLE = "not_in_table"
NOT_BEST = "not_best"


class Selection:
    """The rule that picks the rows of the clean set.

    A decision outranks the findings. An undecided image is left out if it has one of the findings
    in `excluding`, which are all of them by default. A finding that was learnt from other
    decisions leaves nothing out, unless `excluding` names `like_rejected`.

    A group of copies gives the copies that were kept. If none was, it gives its best copy that is
    there, is not rejected, and has no finding but that of being a copy. A leak that is no copy is a
    look-alike of an image in another split. Its copies would leak too, so none stands in for it.
    """

    def __init__(self, reviewed: ReviewedSet, excluding: Collection[str] | None = None) -> None:
        table = reviewed.table
        self.findings = {
            name: mask
            for name, mask in table.findings_of_checks().items()
            if excluding is None or name in excluding or name == UNREADABLE
        }
        if LIKE_REJECTED in table.findings and LIKE_REJECTED in (excluding or ()):
            self.findings[LIKE_REJECTED] = table.findings[LIKE_REJECTED]
        is_copy = np.zeros(len(table), bool)
        self._is_excluded = np.zeros(len(table), bool)
        for name, mask in self.findings.items():
            if name in COPY_FINDINGS:
                is_copy |= mask
            else:
                self._is_excluded |= mask

        if LEAK in self.findings:
            leaks = self.findings[LEAK]
            look_alikes = np.flatnonzero(leaks & ~table.findings.get(DUPLICATE, np.False_))
            self._is_excluded |= leaks & np.isin(table.representatives, look_alikes)

        # A group is named by the row of its representative, which is the scan's choice. A copy
        # whose flag was cleared by hand, or does not count, is an image in its own right.
        is_representative = np.isin(np.arange(len(table)), table.representatives[is_copy])
        self.groups = np.where(is_copy | is_representative, table.representatives, NO_GROUP)
        self._is_excluded |= is_copy & (self.groups == NO_GROUP)
        members = np.flatnonzero(self.groups != NO_GROUP).tolist()
        self.best_first = np.array(sorted(members, key=lambda row: _rank(reviewed, row)), int)

    def chosen(self, states: np.ndarray, available: np.ndarray, changed: np.ndarray) -> np.ndarray:
        """Return whether each row is in the clean set. The masks are those of `availability`.

        A file that has changed since the scan is in it only if it was kept, and no longer counts
        as a copy.
        """
        kept = available & (states == STATES[KEEP])
        eligible = available & ~changed & (states == UNDECIDED) & ~self._is_excluded
        chosen = kept | (eligible & (self.groups == NO_GROUP))
        group_has_none = ~np.isin(self.groups, self.groups[kept & ~changed])
        candidates = self.best_first[(eligible & group_has_none)[self.best_first]]
        _, best_of_each_group = np.unique(self.groups[candidates], return_index=True)
        chosen[candidates[best_of_each_group]] = True
        return chosen


def availability(faults: Sequence[str | None]) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each row's file can be read, and whether it has changed since the scan."""
    available = np.array([fault in (None, CHANGED) for fault in faults])
    changed = np.array([fault == CHANGED for fault in faults])
    return available, changed


class Chosen(NamedTuple):
    """An image of the clean set."""

    name: str
    label: str  # its class before the review
    new_label: str  # the class that the reviewer has given it instead, or empty
    copies: tuple[str, ...] = ()  # the copies that are left out in its favour, the best first

    @property
    def final_label(self) -> str:
        return self.new_label or self.label


class LeftOut(NamedTuple):
    """A file that is not in the clean set."""

    path: str
    why: str  # one word, such as a finding or "rejected"
    reason: str = ""


class Choice:
    """Every image of a set, either chosen for the clean set or left out for a cause."""

    def __init__(
        self,
        reviewed: ReviewedSet,
        decisions: Mapping[str, Decision],
        excluding: Collection[str] | None,
    ) -> None:
        self.chosen: list[Chosen] = []
        self.left_out: list[LeftOut] = []
        self.undecided = 0  # how many flagged images are left out without a decision
        self.undelivered: list[LeftOut] = []  # These belong, but are gone, changed or unreadable.
        self.changed: list[str] = []  # These were kept, and have changed since the scan.
        self.substitutes: dict[str, str] = {}  # the representative that an undecided copy replaces
        self.by_group: dict[int, list[Chosen]] = {}  # the chosen copies of each group

        self._reviewed = reviewed
        self._decisions = decisions
        self._selection = Selection(reviewed, excluding)
        self._faults = reviewed.known_faults()
        states = np.array([self._state(name) for name in reviewed.names])
        available, changed = availability(self._faults)
        # The table of an earlier release may list masks, which go with their images.
        is_image = np.array([name not in reviewed.annotations.claimed for name in reviewed.names])
        listed = {*reviewed.names, *reviewed.annotations.claimed}
        unlisted = [name for name in reviewed.index.images if name not in listed]

        kept_unlisted = [name for name in unlisted if self._state(name) == STATES[KEEP]]
        is_replaced = self._has_copy_among(kept_unlisted) & (states != STATES[KEEP])
        is_chosen = self._selection.chosen(states, available, changed) & ~is_replaced
        # These rows would be chosen if every file were as the scan saw it.
        belongs = self._selection.chosen(states, np.ones_like(changed), np.zeros_like(changed))
        belongs &= ~is_replaced

        self._add_chosen(is_chosen & is_image, changed)
        self._add_left_out(~is_chosen & is_image, belongs, states)
        self._add_unlisted(unlisted)
        for folder, cause in reviewed.closed_folders.items():
            if not any(file.path.startswith(folder) for file in self.undelivered):
                self.undelivered.append(LeftOut(folder, CLOSED, cause))
        self.chosen.sort()

    def narrow(self, best: Collection[str]) -> None:
        """Leave out all the chosen images but these."""
        self.left_out += [LeftOut(x.name, NOT_BEST) for x in self.chosen if x.name not in best]
        self.chosen = [image for image in self.chosen if image.name in best]
        self.changed = [name for name in self.changed if name in best]
        self.substitutes = {name: x for name, x in self.substitutes.items() if name in best}
        for group, images in self.by_group.items():
            self.by_group[group] = [image for image in images if image.name in best]

    def _state(self, name: str) -> int:
        return STATES[self._decisions[name].decision] if name in self._decisions else UNDECIDED

    def _has_copy_among(self, unlisted: list[str]) -> np.ndarray:
        """Return whether each row is a copy of one of these images, which the table lacks."""
        hashes = set(self._reviewed.index.hashes(unlisted)) - {""}
        is_same = np.array([digest in hashes for digest in self._reviewed.hashes])
        groups = self._reviewed.table.representatives
        return is_same | (np.isin(groups, groups[is_same]) & (groups != NO_GROUP))

    def _add_chosen(self, is_chosen: np.ndarray, changed: np.ndarray) -> None:
        names = self._reviewed.names
        groups = self._reviewed.table.representatives
        dropped_copies = defaultdict(list)
        for row in self._selection.best_first.tolist():
            if not (changed[row] or is_chosen[row]):
                dropped_copies[groups[row]].append(names[row])

        for row in np.flatnonzero(is_chosen).tolist():
            name = names[row]
            group = NO_GROUP if changed[row] else groups[row]
            # The first chosen image of a group stands for all its dropped copies.
            image = self._choose(name, self._reviewed.labels[row], dropped_copies.pop(group, []))
            if group != NO_GROUP:
                self.by_group.setdefault(group, []).append(image)
            if changed[row]:
                self.changed.append(name)
            elif self._selection.groups[row] not in (NO_GROUP, row) and name not in self._decisions:
                self.substitutes[name] = names[group]

    def _add_left_out(self, is_left: np.ndarray, belongs: np.ndarray, states: np.ndarray) -> None:
        table = self._reviewed.table
        for row in np.flatnonzero(is_left).tolist():
            findings = [name for name, mask in self._selection.findings.items() if mask[row]]
            fault = self._faults[row]
            reason = table.reasons[row]
            if states[row] == STATES[REJECT]:
                why = WAS_REJECTED
            elif fault and (belongs[row] or not findings):
                why = fault
            elif findings:
                why = findings[0]
                self.undecided += int(states[row] == UNDECIDED)
            else:
                why = DUPLICATE
                reason = "another copy was kept"
            self.left_out.append(LeftOut(self._reviewed.names[row], why, reason))
            # A copy makes up for an image that is gone or changed, but not for a failure to read.
            if belongs[row] and (
                fault == CLOSED or table.representatives[row] not in self.by_group
            ):
                self.undelivered.append(self.left_out[-1])

    def _add_unlisted(self, unlisted: list[str]) -> None:
        """Apply the decisions to the images that the table lacks. Only a kept one is chosen."""
        for name in unlisted:
            state = self._state(name)
            if state == STATES[KEEP]:
                self._choose(name, self._reviewed.classes.of_unlisted(name), [])
            else:
                why = NOT_IN_TABLE if state == UNDECIDED else WAS_REJECTED
                self.left_out.append(LeftOut(name, why))

    def _choose(self, name: str, label: str, copies: list[str]) -> Chosen:
        decided = self._decisions.get(name)
        new_label = self._reviewed.classes.canonical(decided.label) if decided else ""
        image = Chosen(name, label, "" if new_label == label else new_label, tuple(copies))
        self.chosen.append(image)
        return image


def _rank(reviewed: ReviewedSet, row: int) -> tuple[object, ...]:
    """Return a key that sorts a group's representative first, and then the copies most like it."""
    name = reviewed.names[row]
    representative = reviewed.table.representatives[row]
    sizes = reviewed.table.sizes[[row, representative]]
    area, representative_area = np.nan_to_num(sizes.prod(axis=1))
    split = reviewed.classes.folders.split_of(name)
    return (
        row != representative,
        reviewed.labels[row] != reviewed.labels[representative],
        reviewed.hashes[row] != reviewed.hashes[representative],
        area > representative_area,  # The scan has taken a larger copy for an enlargement.
        abs(area - representative_area),
        role_of(split) == TRAIN,  # A test set should stay whole.
        len(name),
        name,
    )
