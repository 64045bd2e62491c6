"""Finding copies: features propose pairs, thumbnails place them, and the pixels decide."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from PIL.Image import Image as Picture

from rkm.io.arrays import wants_scan
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.io.pixels import image_hashes
from rkm.numerics.neighbours import Neighbours, blocks, nearest
from rkm.numerics.robust import best_of
from rkm.scan.duplicates import aligning
from rkm.scan.duplicates import pairs as duplicate
from rkm.scan.duplicates.aligning import THUMBNAIL, Placement
from rkm.scan.duplicates.matching import Mismatch, mismatch
from rkm.scan.duplicates.pairs import BACKGROUND, Copies, Reach
from rkm.scan.features import cause_of, thumbnail_key
from rkm.scan.scales import Scales, read_overview, read_scales
from rkm.scan.workers import JobResult, outcomes, workers
from rkm.training import distributed
from rkm.utils.progress import progress

MATCHING = "4"  # part of the cache's keys: name it anew when the comparison changes
PLACED = 0.7  # the least correlation of two thumbnails at their best crop
TRIED, BY_CHANCE = 50, 0.05  # pairs of a uniform set, and the share of them that may pass as copies
SHOTS = 4  # twins of its own size and encoding, from which an image is taken for a camera's shot
SEARCHED, COMPARED = 16, 4  # pairs at a time
SKETCHED = 2000  # images at a time
ONLY_EXACT = (
    "only exact copies were sought, since these images all show one thing and have no noise of "
    "their own by which to tell a new shot from a copy"
)
TO_THE_NOISE = "the images are alike by nature, so a copy had to match down to the noise"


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
    sizes: np.ndarray  # width, height
    encoding: Callable[[int], str]


def among_pictures(
    pictures: ImageSet,
    rows: np.ndarray,
    keys: np.ndarray,
    sizes: np.ndarray,
    subjects: np.ndarray,
    near: Neighbours,
) -> Copies:
    """Of these rows, with their keys, sizes, unit subjects and neighbours by those."""

    def opened(place: int) -> Picture:
        return read_overview(pictures, rows[place])

    def work(batch: list[int]) -> list[JobResult]:
        try:
            scales, _ = read_scales(pictures, rows[batch[0]])  # as the scan made those in the cache
            return [aligning.thumbnail(scales.overview).tobytes()]
        except (Unreadable, NotAnImage) as error:
            return [cause_of(error)]

    thumbnails = np.zeros((len(rows), THUMBNAIL, THUMBNAIL), np.uint8)
    names = [thumbnail_key(pictures.identity(row)) for row in rows.tolist()]
    for place, outcome in outcomes(names, work, "look", 1):
        if isinstance(outcome, bytes):
            thumbnails[place] = np.frombuffer(outcome, np.uint8).reshape(THUMBNAIL, THUMBNAIL)
    suspects = Suspects(
        keys,
        subjects,
        thumbnails,
        opened,
        True,
        sizes,
        lambda place: pictures.encoding(rows[place]),
    )
    return _found(suspects, near, duplicate.BY_SUBJECT)


def among_images(
    images: np.ndarray, device: torch.device | None = None, reach: Reach | None = None
) -> np.ndarray:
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
    sizes = np.broadcast_to(images.shape[2:0:-1], (len(rows), 2))
    suspects = Suspects(
        keys,
        vectors,
        thumbnails,
        lambda at: Scales.of(picture(at)).overview,
        False,
        sizes,
        lambda _: "",
    )
    if reach is None:
        are_photos = wants_scan("auto", images.shape)
        reach = duplicate.BY_SKETCH if are_photos else duplicate.BY_SMALL_SKETCH
    groups = _found(suspects, nearest(vectors, BACKGROUND, device), reach).groups
    return rows[best_of(groups, [])][places]


def _found(suspects: Suspects, near: Neighbours, reach: Reach) -> Copies:
    count = len(suspects.keys)
    strict, uniform = duplicate.likeness(_without_versions(suspects))
    if uniform:
        arbitrary = np.arange(min(count // 2, TRIED) * 2).reshape(-1, 2)
        if len(_confirmed(suspects, arbitrary, strict)[0]) > BY_CHANCE * len(arbitrary):
            return Copies(np.arange(count), np.ones(count), ONLY_EXACT)
    return _grouped(suspects, near, reach, strict)._replace(note=TO_THE_NOISE if strict else "")


def _without_versions(suspects: Suspects) -> np.ndarray:
    """Some random thumbnails, with one for all the resized or recoded versions of a photo.

    Otherwise these would make their set seem alike by nature. A camera's shots of one thing look
    the same too, but many of them share a size and an encoding.
    """
    sample = suspects.thumbnails[: duplicate.SAMPLE]
    twins = duplicate.correlations(sample) > duplicate.TWINS
    np.fill_diagonal(twins, False)
    places = np.flatnonzero(twins.any(1))
    twins = twins[np.ix_(places, places)]
    encodings = np.array([suspects.encoding(place) for place in places.tolist()], str)
    saved_alike = (encodings[:, None] == encodings) & ~duplicate.are_resized(suspects.sizes[places])
    is_shot = (twins & saved_alike).sum(1) >= SHOTS
    is_repeat = np.tril(twins & ~saved_alike).any(1)
    return np.delete(sample, places[is_repeat & ~is_shot], axis=0)


def _grouped(suspects: Suspects, near: Neighbours, reach: Reach, strict: bool) -> Copies:
    count = len(suspects.keys)
    pairs, mismatches = _confirmed(suspects, duplicate.proposed(near, reach), strict)
    while True:
        copies = duplicate.grouped(count, pairs, mismatches)
        more = _across_groups(suspects, copies.groups, near, reach)
        joined, further = _confirmed(suspects, more, strict)
        if not len(joined):
            return copies
        pairs, mismatches = np.vstack([pairs, joined]), np.append(mismatches, further)


def _across_groups(
    suspects: Suspects, groups: np.ndarray, near: Neighbours, reach: Reach
) -> np.ndarray:
    """Further pairs to compare, given the groups that were found so far.

    A large group can fall into parts, whose images have only each other nearest. And an image
    whose neighbours are mostly one group has no background from which those could stand out,
    so it is compared with more of them, and with their largest.
    """
    largest = best_of(groups, [-suspects.sizes.prod(1)])
    counts = np.bincount(groups)[groups]
    parts = np.unique(largest[counts > 1])
    between = parts[duplicate.proposed(nearest(suspects.vectors[parts], BACKGROUND), reach)]
    closest = near.rows[:, :BACKGROUND]
    in_large_group = (closest >= 0) & (counts[closest] > reach.neighbours)
    is_beside = in_large_group[:, : reach.neighbours].any(1) & (counts <= reach.neighbours)
    rows, ranks = np.nonzero(in_large_group & is_beside[:, None])
    members = closest[rows, ranks]
    beside = np.column_stack([np.tile(rows, 2), np.append(members, largest[members])])
    return np.unique(np.sort(np.vstack([between, beside]), 1), axis=0)


def _confirmed(
    suspects: Suspects, pairs: np.ndarray, strict: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Those that are copies, and their mismatches."""
    pairs, boxes, mirrored = distributed.broadcast(lambda: _placed(suspects.thumbnails, pairs))

    def work(batch: list[int]) -> list[JobResult]:
        results: list[JobResult] = []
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
