"""The duplicate check's result: each group's representative, and a score for its other members.

The search sees only the first frame of an image, in 8 bits and on white. So its groups are first
split where their members differ in the rest of their content.
"""

from typing import NamedTuple, Self

import numpy as np
from PIL.Image import Resampling

from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.io.labels import numbered
from rkm.io.layouts.words import TRAIN, role_of
from rkm.io.pixels import short_hash
from rkm.numerics.groups import members_of
from rkm.numerics.robust import best_of
from rkm.scan.checks.base import CheckResult
from rkm.scan.duplicates.provenance import find_sources
from rkm.scan.features import PREPROCESSING, cause_of
from rkm.scan.scales import read_overview
from rkm.scan.scanned_set import ScannedSet
from rkm.scan.table import SPANS
from rkm.scan.workers import JobResult, run_jobs

# These checks can prefer one copy to another, in this order. Copies are all equally off topic.
FAULT_CHECKS = ("bad_annotation", "damaged", "defect", "odd_size", "wrong_label")
# Copies differ by this much in their score for damage for no reason. With a smaller step, that
# noise would outrank the later preferences, such as the larger file.
DAMAGE_STEP = 0.15

EXACT_SCORE = 3.0
# The score of any other copy falls between these as its mismatch grows from 0 to 1.
MAX_NEAR_SCORE, MIN_NEAR_SCORE = 2.99, 1.01
REASONS = np.array(["no copy", "exact copy", "smaller copy", "near copy"], object)

VIEW_SIDE = 24  # Whether two images look the same is checked on a grid of this many pixels a side.
# The cache holds this for an image: the fields of `rkm.io.content.Content`, then that grid.
RECORD = np.dtype(
    [
        ("digest", "<u8"),
        ("has_more_frames", "?"),
        ("is_deep", "?"),
        ("has_alpha", "?"),
        ("has_unseen_data", "?"),
        ("view", "u1", VIEW_SIDE**2),
    ]
)


class _Members(NamedTuple):
    """The images that have a copy. Each array has an entry for each of them."""

    rows: np.ndarray  # in the image set
    groups: np.ndarray
    keys: np.ndarray  # the hash of the pixels that the scan sees
    sizes: np.ndarray  # width and height
    has_unseen_data: np.ndarray  # transparency, or more than 8 bits
    splits: np.ndarray  # the name of the split's folder in lower case, or ""


class CopyGroups(NamedTuple):
    """The groups of copies in a scanned set, with an entry for each readable image."""

    result: CheckResult
    representatives: np.ndarray  # the entry that stays of its group; its own if it has no copy
    names: np.ndarray  # the name of that representative
    spans: dict[str, np.ndarray]  # for each of SPANS, whether its group spans splits or classes

    @classmethod
    def of(
        cls, scanned: ScannedSet, others: dict[str, CheckResult], apart: np.ndarray | None = None
    ) -> Self:
        """Choose the representatives, with the help of the `others` checks' results by name.

        The images that `apart` marks join no group.
        """
        features, images, copies = scanned.features, scanned.images, scanned.copies()
        count = len(scanned.rows)
        may_join = np.ones(count, bool) if apart is None else ~apart
        group_sizes = np.bincount(copies.groups, may_join)[copies.groups]
        places = np.flatnonzero(may_join & (group_sizes > 1))
        rows, keys, sizes = scanned.rows[places], features.keys[places], features.sizes[places]
        groups, records = split_by_content(images, rows, copies.groups[places], keys, sizes)
        split_of = images.folders.split_of
        splits = np.array([split_of(images.places[row]).lower() for row in rows], object)
        members = _Members(rows, groups, keys, sizes, records["has_unseen_data"], splits)
        scores = {name: others[name].scores[places] for name in FAULT_CHECKS if name in others}
        chosen = _choose_representatives(images, members, *_rank(images, members, scores))

        representatives = np.arange(count)
        representatives[places] = places[chosen]
        is_exact = np.zeros(count, bool)
        is_exact[places] = (records["digest"] == records["digest"][chosen]) & (keys == keys[chosen])
        mismatches = np.where(features.keys == features.keys[representatives], 0, copies.mismatches)
        result = score_copies(representatives, is_exact, mismatches, features.sizes.prod(1))

        spans = {name: np.zeros(count, bool) for name in SPANS}
        for name, values in zip(SPANS, (splits, features.labels[places]), strict=True):
            spans[name][places] = np.isin(groups, _mixed_groups(groups, values))
        names = np.array(images.names, object)[scanned.rows[representatives]]
        return cls(result, representatives, names, spans)

    def reason(self, index: int) -> str:
        """Return a reason such as "exact copy of a.jpg, a leak between splits"."""
        if self.representatives[index] == index:
            return str(self.result.reasons[index])
        spans = [
            f"a {name} between {what}" for name, what in SPANS.items() if self.spans[name][index]
        ]
        return ", ".join([f"{self.result.reasons[index]} of {self.names[index]}", *spans])


def split_by_content(
    images: ImageSet, rows: np.ndarray, groups: np.ndarray, keys: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Split the groups of these rows. Return the new groups, and each row's RECORD.

    A file of several frames is a copy only of one with all the same frames. Nor are files copies if
    they look the same and differ in their opacity or their low bits, as masks and measurements do.
    """
    # A group of byte-for-byte copies need not be decoded. Its records stay zero, and so equal.
    records = np.zeros(len(rows), RECORD)
    mixed = [
        members
        for members in members_of(groups)
        if len({images.identity(row) for row in rows[members].tolist()}) > 1
    ]
    wanted = np.concatenate([np.empty(0, int), *mixed])
    records[wanted] = _read_records(images, rows[wanted].tolist())
    must_be_equal = records["has_more_frames"].copy()
    for members in mixed:
        must_be_equal[members] |= _differ_unseen(records[members], keys[members], sizes[members])
    parts = np.column_stack([groups.astype(np.uint64), records["digest"] * must_be_equal])
    return np.unique(parts, axis=0, return_inverse=True)[1].ravel(), records


def _read_records(images: ImageSet, rows: list[int]) -> np.ndarray:
    def work(batch: list[int]) -> list[JobResult]:
        row = rows[batch[0]]
        view = np.zeros(VIEW_SIDE**2, np.uint8)
        try:
            content = images.content(row)
            if content.is_deep or content.has_alpha:
                grey = read_overview(images, row).convert("L")
                view = np.asarray(grey.resize((VIEW_SIDE, VIEW_SIDE), Resampling.NEAREST)).ravel()
        except (Unreadable, NotAnImage) as error:
            return [cause_of(error)]
        return [np.array((*content, view), RECORD).tobytes()]

    records = np.zeros(len(rows), RECORD)
    cache_keys = [f"{images.identity(row)} {PREPROCESSING} content" for row in rows]
    for place, result in run_jobs(cache_keys, work, "read copies", 1):
        if isinstance(result, bytes):
            records[place] = np.frombuffer(result, RECORD)[0]
        else:
            # A file that cannot be read whole is a copy only of one with the same bytes.
            records["digest"][place] = short_hash(cache_keys[place].encode())
            records["has_more_frames"][place] = True
    return records


def _differ_unseen(records: np.ndarray, keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return which members of one group look the same as another of their kind, and yet differ.

    An 8-bit export of a deep file, or a flattened one of a transparent file, is of another kind.
    """
    found = np.zeros(len(records), bool)
    for place in np.flatnonzero(records["has_unseen_data"]):
        if found[place]:
            continue
        own = records[place]
        both_deep = records["is_deep"] & own["is_deep"]
        both_transparent = records["has_alpha"] & own["has_alpha"]
        same_size = (sizes == sizes[place]).all(1)
        same_view = abs(records["view"].astype(np.int16) - own["view"]).max(1) <= 1
        same_look = (same_size & same_view) | (keys == keys[place])
        look_alike = (both_deep | both_transparent) & same_look
        if (records["digest"][look_alike] != own["digest"]).any():
            found |= look_alike
    return found


def _rank(
    images: ImageSet, members: _Members, scores: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the members' indices from best to worst, and which may represent their group.

    Faults come first, and preferences break their ties. In every one of them, lower is better.
    """
    rows, groups = members.rows, members.groups
    areas = members.sizes.prod(1)
    links, is_link_to_member = _links(images, rows)
    # Coordinates do not carry over to a resized copy, so the one with sound annotations stays.
    is_bare = np.array([not images.annotations.has_any(images.names[row]) for row in rows], bool)
    annotation_fault = is_bare + 2 * (scores.pop("bad_annotation", np.zeros(len(rows))) > 1)
    faults = [is_link_to_member, annotation_fault]
    for name, score in scores.items():
        # A score is a fault only above 1. But for a wrong label's, it then counts in whole steps.
        severity = score if name == "wrong_label" else np.floor(score)
        faults.append(np.where(score > 1, severity, 0))
    damage = scores.get("damaged", np.zeros(len(rows)))
    preferences = [
        -areas,
        ~members.has_unseen_data,
        (damage - damage[best_of(groups, [damage])]) // DAMAGE_STEP,
        np.array([-images.stored_size(row) for row in rows]),
        links,
        # The copy in the training split goes, so that a test set stays whole.
        np.array([role_of(split) == TRAIN for split in members.splits]),
        # "a.jpg" comes before "a (copy).jpg".
        np.array([len(images.names[row]) for row in rows]),
        members.keys,
    ]
    best = best_of(groups, [*faults, *preferences])
    is_eligible = np.all([fault == fault[best] for fault in faults], axis=0)
    # An enlargement can hide its source's damage or small size without curing either. So a smaller
    # copy stays eligible in spite of those faults.
    label_fault = np.maximum(scores.get("wrong_label", np.ones(len(rows))), 1)
    is_smaller = (areas < areas[best]) & (annotation_fault <= annotation_fault[best])
    is_eligible |= is_smaller & ~is_link_to_member & (label_fault <= label_fault[best])
    return np.lexsort([*faults, *preferences][::-1]), is_eligible


def _links(images: ImageSet, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how many links lead from each name to its file, and whether another name has fewer."""
    locations = [images.location(row) for row in rows.tolist()]
    links = np.array([count for _, count in locations], int)
    files = numbered([file for file, _ in locations])[1]
    return links, links > links[best_of(files, [links])]


def _choose_representatives(
    images: ImageSet, members: _Members, order: np.ndarray, is_eligible: np.ndarray
) -> np.ndarray:
    """Return, for each member, the index of the eligible one from which its group was made.

    `order` lists the members, best first. It decides where the pixels do not show the source.
    """
    chosen = np.empty(len(members.rows), int)
    undecided = []
    for places in members_of(members.groups[order]):
        group = order[places]
        chosen[group] = group[0]
        best_by_content: dict[str, int] = {}
        for index in group[is_eligible[group]].tolist():
            best_by_content.setdefault(images.identity(members.rows[index]), index)
        if len(best_by_content) > 1:
            undecided.append((group, list(best_by_content.values())))
    sources = find_sources(images, [members.rows[eligible].tolist() for _, eligible in undecided])
    for (group, eligible), source in zip(undecided, sources, strict=True):
        chosen[group] = eligible[source]
    return chosen


def score_copies(
    representatives: np.ndarray, is_exact: np.ndarray, mismatches: np.ndarray, areas: np.ndarray
) -> CheckResult:
    """Give each representative the score 0, and every other copy one above 1."""
    is_copy = representatives != np.arange(len(representatives))
    is_smaller = areas < areas[representatives]
    kinds = np.select([~is_copy, is_exact, is_smaller], [0, 1, 2], 3)
    near_scores = MAX_NEAR_SCORE - (MAX_NEAR_SCORE - MIN_NEAR_SCORE) * mismatches
    return CheckResult(is_copy * np.where(is_exact, EXACT_SCORE, near_scores), REASONS[kinds])


def _mixed_groups(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the groups whose members have different values, not counting the empty string."""
    pairs = np.column_stack([groups, numbered(values)[1]])[values != ""]
    distinct = np.unique(pairs, axis=0)
    return np.flatnonzero(np.bincount(distinct[:, 0]) > 1)
