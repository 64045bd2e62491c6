"""A set's groups of copies: which image of each stays, and which span splits or classes."""

from typing import NamedTuple, Self

import numpy as np
from PIL.Image import Resampling

from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.io.labels import numbered
from rkm.io.pixels import short_hash
from rkm.numerics.robust import best_of
from rkm.scan.checks.base import CheckResult
from rkm.scan.columns import SPANS
from rkm.scan.duplicates import pairs
from rkm.scan.duplicates.provenance import find_sources
from rkm.scan.features import PREPROCESSING, cause_of
from rkm.scan.scales import read_overview
from rkm.scan.scanned_set import ScannedSet
from rkm.scan.workers import JobResult, outcomes

SAMPLED = 24  # pixels of the view along each side
RECORD = np.dtype(
    [
        ("digest", "<u8"),
        *((name, "?") for name in ("has_more_frames", "is_deep", "has_alpha", "has_unseen_data")),
        ("view", "u1", SAMPLED**2),
    ]
)


class Contents(NamedTuple):
    """A row for each member of a group."""

    groups: np.ndarray  # after the split
    digests: np.ndarray  # equal within a group only if the whole content is
    has_unseen_data: np.ndarray  # transparency, or more than 8 bits


def split_by_content(
    pictures: ImageSet, rows: np.ndarray, groups: np.ndarray, keys: np.ndarray, sizes: np.ndarray
) -> Contents:
    """Split the groups of these rows, whose views have the given hashes and (width, height).

    A file of several frames is a copy only of one with all the same frames. Nor are files copies if
    they look the same and differ in their opacity or their low bits, as masks and measurements do.
    """
    records = np.zeros(len(rows), RECORD)
    # A group of byte-for-byte copies need not be decoded.
    mixed = [
        members
        for members in members_of(groups)
        if len({pictures.identity(row) for row in rows[members].tolist()}) > 1
    ]
    wanted = np.concatenate([np.empty(0, int), *mixed])
    records[wanted] = _records(pictures, rows[wanted].tolist())
    apart = records["has_more_frames"].copy()
    for members in mixed:
        apart[members] |= _differ_unseen(records[members], keys[members], sizes[members])
    parts = np.column_stack([groups.astype(np.uint64), records["digest"] * apart])
    numbers = np.unique(parts, axis=0, return_inverse=True)[1].ravel()
    return Contents(numbers, records["digest"], records["has_unseen_data"])


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    """The places of each group's members, in their order."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []


def _records(pictures: ImageSet, rows: list[int]) -> np.ndarray:
    def work(batch: list[int]) -> list[JobResult]:
        row = rows[batch[0]]
        view = np.zeros(SAMPLED**2, np.uint8)
        try:
            content = pictures.content(row)
            if content.is_deep or content.has_alpha:
                grey = read_overview(pictures, row).convert("L")
                view = np.asarray(grey.resize((SAMPLED, SAMPLED), Resampling.NEAREST)).ravel()
        except (Unreadable, NotAnImage) as error:
            return [cause_of(error)]
        return [np.array((*content, view), RECORD).tobytes()]

    records = np.zeros(len(rows), RECORD)
    names = [f"{pictures.identity(row)} {PREPROCESSING} content" for row in rows]
    for place, outcome in outcomes(names, work, "read copies", 1):
        if isinstance(outcome, bytes):
            records[place] = np.frombuffer(outcome, RECORD)[0]
        else:  # what cannot be read whole is a copy only of the same bytes
            records["digest"][place] = short_hash(names[place].encode())
            records["has_more_frames"][place] = True
    return records


def _differ_unseen(records: np.ndarray, keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Which members of one group look the same as another of their kind, and yet differ from it.

    An 8-bit export of a deep file, or a flattened one of a transparent file, is of another kind.
    """
    found = np.zeros(len(records), bool)
    for place in np.flatnonzero(records["has_unseen_data"]):
        if found[place]:
            continue
        own = records[place]
        same_kind = records["is_deep"] & own["is_deep"] | records["has_alpha"] & own["has_alpha"]
        same_size = (sizes == sizes[place]).all(1)
        same_view = abs(records["view"].astype(np.int16) - own["view"]).max(1) <= 1
        look_alike = same_kind & (same_size & same_view | (keys == keys[place]))
        if (records["digest"][look_alike] != own["digest"]).any():
            found |= look_alike
    return found


SOUNDNESS = ("damaged", "defect", "odd_size", "wrong_label")  # copies share their subject
TRIFLE = 0.15  # of the score for damage, by which copies differ for no reason


class CopyGroups(NamedTuple):
    """A row for each readable picture."""

    verdicts: CheckResult
    keepers: np.ndarray  # the row that stays of its group
    names: np.ndarray  # that one's
    spans: dict[str, np.ndarray]  # whether the group has each of SPANS

    @classmethod
    def of(cls, measured: ScannedSet, others: dict[str, CheckResult]) -> Self:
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
        verdicts = pairs.judge(copies, keepers, features.keys, features.sizes, is_exact)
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


def _links(pictures: ImageSet, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many links lead from each name to its file, and whether another name has fewer."""
    locations = [pictures.location(row) for row in rows.tolist()]
    links = np.array([count for _, count in locations], int)
    files = numbered([file for file, _ in locations])[1]
    return links, links > links[best_of(files, [links])]


def _representatives(
    pictures: ImageSet,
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
