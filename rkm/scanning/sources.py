"""The source of each group of copies: the image from which the others were made."""

import hashlib
from collections.abc import Sequence

from rkm.images.faults import NotAnImage, Unreadable
from rkm.images.pictures import Pictures
from rkm.images.provenance import is_made_from
from rkm.scanning.extracting import PREPROCESSING, cause_of
from rkm.scanning.working import Outcome, outcomes

PROVENANCE = "1"  # part of the cache's keys: name it anew when `is_made_from` changes


def find_sources(pictures: Pictures, groups: Sequence[list[int]]) -> list[int]:
    """The source's place in each list of rows. Without evidence for another, it is the first."""

    def work(batch: list[int]) -> list[Outcome]:
        try:
            return [str(_source(pictures, groups[batch[0]])).encode()]
        except (Unreadable, NotAnImage) as error:
            return [cause_of(error)]

    keys = []
    for rows in groups:
        digest = hashlib.sha256(" ".join(map(pictures.identity, rows)).encode()).hexdigest()
        keys.append(f"{digest} {PREPROCESSING} source {PROVENANCE}")
    places = [0] * len(groups)
    for number, outcome in outcomes(keys, work, "trace copies", 1, unit="group"):
        if isinstance(outcome, bytes):
            places[number] = int(outcome)
    return places


def _source(pictures: Pictures, rows: list[int]) -> int:
    """Each image in turn displaces the best so far, if that was made from it.

    Those before the winner get a second turn, since they met only files that were made from it.
    """
    best, luma = 0, pictures.luma(rows[0])
    displaced = set()
    last = len(rows)
    for _ in range(2):
        for place in range(1, last):
            if place == best or place in displaced:
                continue
            other = pictures.luma(rows[place])
            if is_made_from(luma, other):
                displaced.add(best)
                best, luma = place, other
        last = best
    return best
