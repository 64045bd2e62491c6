"""A set's groups of copies: which image of each stays, and which span splits or classes."""

from typing import NamedTuple, Self

import numpy as np

from rkm.detection.checks import duplicate
from rkm.detection.checks.base import Verdicts
from rkm.detection.names import SPANS
from rkm.images.labels import numbered
from rkm.images.pictures import Pictures
from rkm.numerics.robust import best_of
from rkm.scanning.contents import members_of, split_by_content
from rkm.scanning.measuring import Measured
from rkm.scanning.sources import find_sources

SOUNDNESS = ("damaged", "defect", "odd_size", "wrong_label")  # copies share their subject
TRIFLE = 0.15  # of the score for damage, by which copies differ for no reason


class CopyGroups(NamedTuple):
    """A row for each readable picture."""

    verdicts: Verdicts
    keepers: np.ndarray  # the row that stays of its group
    names: np.ndarray  # that one's
    spans: dict[str, np.ndarray]  # whether the group has each of SPANS

    @classmethod
    def of(cls, measured: Measured, others: dict[str, Verdicts]) -> Self:
        features, pictures, copies = measured.features, measured.pictures, measured.copies()
        members = np.flatnonzero(np.bincount(copies.groups)[copies.groups] > 1)
        rows, keys, sizes = measured.rows[members], features.keys[members], features.sizes[members]
        groups, digests, has_unseen_data = split_by_content(
            pictures, rows, copies.groups[members], keys, sizes
        )
        split_of = pictures.folders.split_of
        splits = np.array([split_of(pictures.places[row]).lower() for row in rows], object)
        scores = {name: others[name].scores[members] for name in SOUNDNESS if name in others}
        damage = scores.get("damaged", np.zeros(len(rows)))
        links, is_link_to_member = _links(pictures, rows)
        faults = [
            is_link_to_member,
            *(
                np.where(each > 1, each if name == "wrong_label" else np.floor(each), 0)
                for name, each in scores.items()
            ),
        ]
        preferences = [
            -sizes.prod(1),
            ~has_unseen_data,
            (damage - damage[best_of(groups, [damage])]) // TRIFLE,
            np.array([-pictures.stored_size(row) for row in rows]),
            links,
            np.array([split.startswith("train") for split in splits]),  # a test set stays whole
            np.array([len(pictures.names[row]) for row in rows]),  # "a.jpg" before "a (copy).jpg"
            keys,
        ]
        best = best_of(groups, [*faults, *preferences])
        may_win = np.all([each == each[best] for each in faults], axis=0)
        # An enlargement can hide its source's damage or small size, but it mends neither.
        label_fault = np.maximum(scores.get("wrong_label", np.ones(len(rows))), 1)
        is_smaller = sizes.prod(1) < sizes[best].prod(1)
        may_win |= is_smaller & ~is_link_to_member & (label_fault <= label_fault[best])
        order = np.lexsort([*faults, *preferences][::-1])
        chosen = _representatives(pictures, rows, groups, order, may_win)
        keepers = np.arange(len(measured.rows))
        keepers[members] = members[chosen]
        is_exact = np.zeros(len(keepers), bool)
        is_exact[members] = (digests == digests[chosen]) & (keys == keys[chosen])
        spans = {name: np.zeros(len(keepers), bool) for name in SPANS}
        for name, values in zip(SPANS, (splits, features.labels[members]), strict=True):
            spans[name][members] = np.isin(groups, _mixed(groups, values))
        verdicts = duplicate.judge(copies, keepers, features.keys, features.sizes, is_exact)
        return cls(
            verdicts, keepers, np.array(pictures.names, object)[measured.rows[keepers]], spans
        )

    def reason(self, row: int) -> str:
        if self.keepers[row] == row:
            return str(self.verdicts.reasons[row])
        spans = [
            f"a {name} between {what}" for name, what in SPANS.items() if self.spans[name][row]
        ]
        return ", ".join([f"{self.verdicts.reasons[row]} of {self.names[row]}", *spans])


def _links(pictures: Pictures, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many links lead from each name to its file, and whether another name has fewer."""
    locations = [pictures.location(row) for row in rows.tolist()]
    links = np.array([count for _, count in locations], int)
    files = numbered([file for file, _ in locations])[1]
    return links, links > links[best_of(files, [links])]


def _representatives(
    pictures: Pictures,
    rows: np.ndarray,
    groups: np.ndarray,
    order: np.ndarray,
    may_win: np.ndarray,
) -> np.ndarray:
    """For each member, the place of its group's source among those that may win.

    `order` lists the members, best first. It decides where the pixels do not show the source.
    """
    chosen = np.empty(len(rows), int)
    contests = []
    for places in members_of(groups[order]):
        members = order[places]
        chosen[members] = members[0]
        candidates: dict[str, int] = {}  # the best name of each file
        for place in members[may_win[members]].tolist():
            candidates.setdefault(pictures.identity(rows[place]), place)
        if len(candidates) > 1:
            contests.append((members, list(candidates.values())))
    sources = find_sources(pictures, [rows[entrants].tolist() for _, entrants in contests])
    for (members, entrants), source in zip(contests, sources, strict=True):
        chosen[members] = entrants[source]
    return chosen


def _mixed(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The groups with two different values, not counting the empty one."""
    kinds = np.unique(np.column_stack([groups, numbered(values)[1]])[values != ""], axis=0)
    return np.flatnonzero(np.bincount(kinds[:, 0]) > 1)
