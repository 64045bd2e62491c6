"""Which images belong in the clean set, and why each of the others does not."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from rkm.io.decisions.table import KEEP, REJECT, Decision
from rkm.io.names import CLOSED
from rkm.review.reviewed_set import CHANGED, ReviewedSet
from rkm.review.selection import DUPLICATE, STATES, Selection

REJECTED, UNKNOWN = "rejected", "not_in_table"


class LeftOut(NamedTuple):
    name: str
    why: str  # a finding, REJECTED, UNKNOWN, or what is wrong with its file
    reason: str = ""


class Chosen(NamedTuple):
    name: str
    label: str  # its class so far
    new_label: str  # empty, unless a person has given it another
    copies: tuple[str, ...] = ()  # that are left out in its favour, the best first


class Choice(NamedTuple):
    chosen: list[Chosen]
    left_out: list[LeftOut]
    undecided: int  # left out on the table's word alone
    undelivered: list[LeftOut]  # that belong in the clean set, but are gone, changed or unreadable
    changed: list[str]  # chosen on a person's word, though changed since the scan
    substitutes: dict[str, str]  # undecided copies, each with the original whose place it takes
    doubled: list[list[Chosen]]  # the groups of which several copies are chosen


def judge(
    audit: ReviewedSet, decisions: Mapping[str, Decision], excluding: Collection[str] | None
) -> Choice:
    """Decisions outrank flags. Without one, the findings in `excluding` count, by default all."""
    selection, names, groups = Selection(audit, excluding), audit.names, audit.table.keepers
    faults = [audit.known_fault(row) for row in range(len(audit))]
    states = np.array([STATES[decisions[x].decision] if x in decisions else 0 for x in names])
    changed = np.array([fault == CHANGED for fault in faults])
    available = changed | np.array([fault is None for fault in faults])
    unlisted = _unlisted(audit)
    kept_unlisted = [x for x in unlisted if x in decisions and decisions[x].decision == KEEP]
    is_chosen = selection.chosen(states, available, changed)
    is_replaced = _replaced(audit, kept_unlisted) & (states != STATES[KEEP])
    is_chosen &= ~is_replaced
    # The same choice as if every file were as the scan saw it.
    is_due = selection.chosen(states, np.ones_like(changed), np.zeros_like(changed)) & ~is_replaced

    members = defaultdict(list)
    for row in selection.best_first[~changed[selection.best_first]].tolist():
        members[groups[row]].append(row)
    verdicts = Choice([], [], 0, [], [], {}, [])
    chosen_of = defaultdict(list)
    for row in np.flatnonzero(is_chosen).tolist():
        name, group = names[row], -1 if changed[row] else groups[row]
        is_first = group >= 0 and group not in chosen_of
        copies = tuple(names[x] for x in members[group] if not is_chosen[x]) if is_first else ()
        verdicts.chosen.append(_chosen(audit, name, audit.labels[row], decisions, copies))
        if group >= 0:
            chosen_of[group].append(verdicts.chosen[-1])
        if changed[row]:
            verdicts.changed.append(name)
        elif selection.groups[row] not in (-1, row) and name not in decisions:
            verdicts.substitutes[name] = names[group]
    verdicts.doubled.extend(each for each in chosen_of.values() if len(each) > 1)

    undecided = 0
    for row in np.flatnonzero(~is_chosen).tolist():
        findings = [name for name, mask in selection.findings.items() if mask[row]]
        fault, reason = faults[row], audit.table.reasons[row]
        if states[row] == STATES[REJECT]:
            why = REJECTED
        elif fault and (is_due[row] or not findings):
            why = fault
        elif findings:
            why = findings[0]
            undecided += not states[row]
        else:
            why, reason = DUPLICATE, "another copy was kept"
        verdicts.left_out.append(LeftOut(names[row], why, reason))
        if is_due[row] and (fault == CLOSED or groups[row] not in chosen_of):
            verdicts.undelivered.append(verdicts.left_out[-1])

    # A person's word also holds for an image that the table does not list.
    for name in unlisted:
        if name not in decisions:
            verdicts.left_out.append(LeftOut(name, UNKNOWN))
        elif decisions[name].decision == REJECT:
            verdicts.left_out.append(LeftOut(name, REJECTED))
        else:
            verdicts.chosen.append(_chosen(audit, name, audit.classes.of_unlisted(name), decisions))
    for folder, cause in audit.closed_folders.items():
        if not any(left.name.startswith(folder) for left in verdicts.undelivered):
            verdicts.undelivered.append(LeftOut(folder, CLOSED, cause))
    verdicts.chosen.sort()
    return verdicts._replace(undecided=undecided)


def _unlisted(audit: ReviewedSet) -> list[str]:
    listed = set(audit.names)
    return [name for name in audit.index.images if name not in listed]


def _replaced(audit: ReviewedSet, kept: list[str]) -> np.ndarray:
    """The rows of which one of these images, which the table lacks, is a copy."""
    hashes = set(audit.index.hashes(kept)) - {""}
    is_same = np.array([digest in hashes for digest in audit.hashes])
    groups = audit.table.keepers
    return is_same | (np.isin(groups, groups[is_same]) & (groups >= 0))


def _chosen(
    audit: ReviewedSet,
    name: str,
    label: str,
    decisions: Mapping[str, Decision],
    copies: tuple[str, ...] = (),
) -> Chosen:
    given = audit.classes.spelt(decisions[name].label) if name in decisions else ""
    return Chosen(name, label, given if given != label else "", copies)
