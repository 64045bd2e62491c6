"""Groups of copies, split where their members differ in what the scan's view does not show."""

from typing import NamedTuple

import numpy as np
from PIL.Image import Resampling

from rkm.images.faults import NotAnImage, Unreadable
from rkm.images.pictures import Pictures
from rkm.images.pixels import short_hash
from rkm.scanning.extracting import PREPROCESSING, cause_of
from rkm.scanning.working import Outcome, outcomes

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
    pictures: Pictures, rows: np.ndarray, groups: np.ndarray, keys: np.ndarray, sizes: np.ndarray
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


def _records(pictures: Pictures, rows: list[int]) -> np.ndarray:
    def work(batch: list[int]) -> list[Outcome]:
        row = rows[batch[0]]
        view = np.zeros(SAMPLED**2, np.uint8)
        try:
            content = pictures.content(row)
            if content.is_deep or content.has_alpha:
                grey = pictures.overview(row).convert("L")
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
