"""Finding copies: features propose pairs, thumbnails place them, and the pixels decide."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from PIL.Image import Image as Picture

from rkm.detection.checks import duplicate
from rkm.detection.checks.duplicate import BACKGROUND, Copies, Reach
from rkm.images import aligning
from rkm.images.aligning import THUMBNAIL, Placement
from rkm.images.arrays import wants_scan
from rkm.images.faults import NotAnImage, Unreadable
from rkm.images.matching import Mismatch, mismatch
from rkm.images.pictures import Pictures
from rkm.images.pixels import image_hashes
from rkm.images.scales import Scales
from rkm.numerics.neighbours import Neighbours, blocks, nearest
from rkm.numerics.robust import best_of
from rkm.runtime import distributed
from rkm.runtime.progress import progress
from rkm.scanning.extracting import cause_of, thumbnail_key
from rkm.scanning.working import Outcome, outcomes, workers

MATCHING = "3"  # part of the cache's keys: name it anew when the comparison changes
PLACED = 0.7  # the least correlation of two thumbnails at their best crop
TRIED, BY_CHANCE = 50, 0.05  # pairs of a uniform set, and the share of them that may pass as copies
SEARCHED, COMPARED = 16, 4  # pairs at a time
SKETCHED = 2000  # images at a time


class Thumbnails:
    """Made anew at each use: kept, they would outweigh a mapped set of small images."""

    def __init__(self, picture: Callable[[int], Picture], count: int) -> None:
        self.picture, self.places = picture, np.arange(count)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, at: np.ndarray | slice) -> np.ndarray:
        places = self.places[at]
        made = [aligning.thumbnail(self.picture(place)) for place in places.ravel().tolist()]
        return np.array(made, np.uint8).reshape(*places.shape, THUMBNAIL, THUMBNAIL)


class Suspects(NamedTuple):
    """Different images, in random order."""

    keys: np.ndarray
    vectors: np.ndarray  # at unit length
    thumbnails: np.ndarray | Thumbnails
    open: Callable[[int], Picture]
    cached: bool


def among_pictures(
    pictures: Pictures, rows: np.ndarray, keys: np.ndarray, subjects: np.ndarray, near: Neighbours
) -> Copies:
    """Of these rows, with their keys, unit subjects and neighbours by those."""

    def opened(place: int) -> Picture:
        return pictures.overview(rows[place])

    def work(batch: list[int]) -> list[Outcome]:
        try:
            scales, _ = pictures.open(rows[batch[0]])  # as the scan made those in the cache
            return [aligning.thumbnail(scales.overview).tobytes()]
        except (Unreadable, NotAnImage) as error:
            return [cause_of(error)]

    thumbnails = np.zeros((len(rows), THUMBNAIL, THUMBNAIL), np.uint8)
    names = [thumbnail_key(pictures.identity(row)) for row in rows.tolist()]
    for place, outcome in outcomes(names, work, "look", 1):
        if isinstance(outcome, bytes):
            thumbnails[place] = np.frombuffer(outcome, np.uint8).reshape(THUMBNAIL, THUMBNAIL)
    return _found(Suspects(keys, subjects, thumbnails, opened, True), near, duplicate.BY_SUBJECT)


def among_images(images: np.ndarray, device: torch.device | None = None) -> np.ndarray:
    """For uint8 (N, H, W, C) images, without a network: the row that stands for each group."""
    keys, rows, places = np.unique(image_hashes(images), return_index=True, return_inverse=True)

    def picture(place: int) -> Picture:
        pixels = images[rows[place]]
        # Channels that are no colours go side by side, so that each has a say.
        side_by_side = pixels.swapaxes(1, 2).reshape(len(pixels), -1)
        return Image.fromarray(pixels if pixels.shape[2] == 3 else side_by_side)

    thumbnails = Thumbnails(picture, len(rows))
    vectors = np.empty((len(rows), aligning.SKETCH**2), np.float32)
    for block in blocks(len(rows), SKETCHED):
        vectors[block] = aligning.sketches(thumbnails[block])
    suspects = Suspects(
        keys, vectors, thumbnails, lambda at: Scales.of(picture(at)).overview, False
    )
    reach = duplicate.BY_SKETCH if wants_scan("auto", images.shape) else duplicate.BY_SMALL_SKETCH
    groups = _found(suspects, nearest(vectors, BACKGROUND, device), reach).groups
    return rows[best_of(groups, [])][places]


def _found(suspects: Suspects, near: Neighbours, reach: Reach) -> Copies:
    count = len(suspects.keys)
    strict, uniform = duplicate.likeness(suspects.thumbnails[: duplicate.SAMPLE])
    if uniform:
        arbitrary = np.arange(min(count // 2, TRIED) * 2).reshape(-1, 2)
        if len(_confirmed(suspects, arbitrary, strict)[0]) > BY_CHANCE * len(arbitrary):
            return Copies(np.arange(count), np.ones(count))  # so only exact copies are any
    pairs, mismatches = _confirmed(suspects, duplicate.proposed(near, reach), strict)
    while True:  # a large group can fall into parts, whose images have only each other nearest
        copies = duplicate.grouped(count, pairs, mismatches)
        _, first, sizes = np.unique(copies.groups, return_index=True, return_counts=True)
        parts = first[sizes > 1]
        more = parts[duplicate.proposed(nearest(suspects.vectors[parts], BACKGROUND), reach)]
        joined, further = _confirmed(suspects, more, strict)
        if not len(joined):
            return copies
        pairs, mismatches = np.vstack([pairs, joined]), np.append(mismatches, further)


def _confirmed(
    suspects: Suspects, pairs: np.ndarray, strict: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Those that are copies, and their mismatches."""
    pairs, boxes, mirrored = distributed.from_first(lambda: _placed(suspects.thumbnails, pairs))

    def work(batch: list[int]) -> list[Outcome]:
        results: list[Outcome] = []
        opened = lru_cache(2)(suspects.open)
        for at in batch:
            first, second = pairs[at].tolist()
            try:
                found = mismatch(opened(first), opened(second), Placement(boxes[at], mirrored[at]))
                results.append(np.array(found, "<f8").tobytes())
            except (Unreadable, NotAnImage) as error:
                results.append(cause_of(error))
        return results

    keys = [f"{first} {second} {MATCHING}" for first, second in suspects.keys[pairs].tolist()]
    mismatches = np.full(len(pairs), np.inf)
    for at, outcome in outcomes(
        keys, work, "compare", COMPARED, unit="pair", cached=suspects.cached
    ):
        if isinstance(outcome, bytes):
            both = Mismatch(*np.frombuffer(outcome, "<f8"))
            mismatches[at] = both.strict if strict else both.loose
    return pairs[mismatches < 1], mismatches[mismatches < 1]


def _placed(
    thumbnails: np.ndarray | Thumbnails, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs whose thumbnails fit each other, with their boxes and mirroring."""
    fits, boxes, mirrored = (
        np.empty(len(pairs)),
        np.empty((len(pairs), 4)),
        np.empty(len(pairs), bool),
    )

    def search(block: slice) -> int:
        fits[block], boxes[block], mirrored[block] = aligning.search(*thumbnails[pairs[block].T])
        return len(fits[block])

    with (
        workers(len(pairs)) as each,
        progress("align", len(pairs), "pair", delay=3, leave=False) as bar,
    ):
        for count in each(search, blocks(len(pairs), SEARCHED)):
            bar.update(count)
    return pairs[fits > PLACED], boxes[fits > PLACED], mirrored[fits > PLACED]
