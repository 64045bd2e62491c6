"""The search for copies: features propose pairs, thumbnails align them, and the pixels decide.

`find_copies` serves the scan, which has an embedding of each image. `among_images` serves a plain
array. It needs no network, and seeks no edited or turned copies; nor does `are_copies`, which is
given its pairs. `try_partners` serves the search of a reference set, which proposes its own pairs.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from rkm.io.arrays import wants_scan
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.io.pixels import image_hashes
from rkm.numerics.groups import connected, members_of
from rkm.numerics.neighbours import Neighbours, blocks, nearest
from rkm.numerics.robust import best_of
from rkm.scan.checks.base import unit
from rkm.scan.duplicates import aligning
from rkm.scan.duplicates.aligning import THUMBNAIL_SIDE, Placement
from rkm.scan.duplicates.edits import edit_mismatch, may_match
from rkm.scan.duplicates.matching import mismatch
from rkm.scan.duplicates.pairs import (
    BACKGROUND,
    BY_ALIKE_SKETCH,
    BY_EMBEDDING,
    BY_SKETCH,
    BY_SMALL_SKETCH,
    MAX_VERSIONS,
    Copies,
    Reach,
    accepted_edits,
    candidate_pairs,
    distinct_pairs,
    join_pairs,
    keeping_apart,
    pairs_across_groups,
    pairs_between,
    pairs_with,
)
from rkm.scan.features import cause_of, thumbnail_key
from rkm.scan.scales import Scales, read_overview, read_scales
from rkm.scan.workers import JobResult, run_jobs, thread_map
from rkm.training.job import run_once
from rkm.utils.progress import progress

MATCHING_VERSION = "6"  # This is part of the cache's keys. Change it when the comparison changes.
# Two thumbnails must correlate this well at their best crop, or the images are not opened.
# A lower value finds more heavily edited copies, and decodes more pairs in vain.
MIN_CORRELATION = 0.7
# These batch sizes bound the memory, and change no result.
SKETCH_BATCH, ALIGN_BATCH, COMPARE_BATCH = 2000, 16, 4

# A sample of thumbnails shows how alike a set's images are. The cost grows as the square of its
# size, and a sample under the minimum tells nothing.
MAX_SAMPLE, MIN_SAMPLE = 500, 10
# A set is alike by nature if, for its median image, a tenth of the others correlate above this.
# A close likeness is then most often a new shot, so the strict test applies.
ALIKE_CORRELATION = 0.65
# A set is uniform, and shows one thing throughout, if nine pairs in ten correlate above this.
UNIFORM_CORRELATION = 0.9
# This many arbitrary pairs of a uniform set are compared first. If more than the share pass as
# copies, the comparison cannot tell its shots apart.
TRIAL_PAIRS, MAX_SHARE_BY_CHANCE = 50, 0.05
# The thumbnails of a photo and of its resized or recompressed version correlate above this.
TWIN_CORRELATION = 0.97
# An image with this many twins of its own size and encoding is taken for a camera's shot.
MIN_SHOT_TWINS = 4
# Shots of one thing that were each cropped to fit seldom differ by this ratio in a side.
MAX_CROP_RATIO = 1.25
# With more near misses than this for each image, some pairs would pass as edited copies by chance.
MAX_NEAR_MISSES = 0.2

ONLY_EXACT = (
    "only exact copies were sought, since these images all show one thing and have no noise of "
    "their own by which to tell a new shot from a copy"
)
TO_THE_NOISE = "the images are alike by nature, so a copy had to match down to the noise"
NO_EDITS = (
    "many of the images nearly match, so shifted, recoloured or marked copies were not sought"
)


class _LazyThumbnails:
    """Thumbnails that are made at each use. Kept, they could outweigh a memory-mapped array."""

    def __init__(self, image: Callable[[int], Image.Image], count: int) -> None:
        self.image = image
        self.places = np.arange(count)

    def __getitem__(self, index: np.ndarray | slice) -> np.ndarray:
        places = self.places[index]
        made = [aligning.thumbnail(self.image(place)) for place in places.ravel().tolist()]
        return np.array(made, np.uint8).reshape(*places.shape, THUMBNAIL_SIDE, THUMBNAIL_SIDE)


class _Candidates(NamedTuple):
    """The distinct images of a set. They are sorted by hash, so the first are a random sample."""

    keys: np.ndarray  # the hashes of their pixels
    sizes: np.ndarray  # (N, 2): width and height
    thumbnails: np.ndarray | _LazyThumbnails
    open: Callable[[int], Image.Image]
    encoding: Callable[[int], str]  # as `ImageSet.encoding`
    thorough: bool  # whether edited and turned copies are sought, and comparisons are cached


class _Compared(NamedTuple):
    """Pairs of images, with a row for each."""

    pairs: np.ndarray
    mismatches: np.ndarray  # below 1 for copies
    is_edited: np.ndarray  # whether the mismatch is that of `edit_mismatch`

    def take(self, mask: np.ndarray) -> "_Compared":
        return _Compared(*(part[mask] for part in self))

    def copies(self) -> "_Compared":
        return self.take(self.mismatches < 1)


def find_copies(
    images: ImageSet,
    rows: np.ndarray,
    keys: np.ndarray,
    sizes: np.ndarray,
    embeddings: np.ndarray,
    neighbours: Neighbours,
) -> Copies:
    """Find the copies among the `rows` of a set, which are distinct and sorted by `keys`.

    For each of those rows, `keys` holds the hash of its pixels, `sizes` its width and height,
    `embeddings` a unit vector, and `neighbours` the nearest of those vectors.
    """
    return _search(_candidates(images, rows, keys, sizes), embeddings, neighbours, BY_EMBEDDING)


def try_partners(
    images: ImageSet,
    rows: np.ndarray,
    keys: np.ndarray,
    proposed: np.ndarray,
    fitting: np.ndarray,
    note: str,
) -> Copies:
    """Compare each of the `rows`, which are as for `find_copies`, with a few others alone.

    Those are all its `proposed` partners, and that of its `fitting` ones which its thumbnail fits
    best. Both hold places among the rows, or -1. The test is that of a search with this `note`.
    """
    candidates = _candidates(images, rows, keys, images.sizes[rows])
    pairs = np.vstack([pairs_with(proposed), _best_fits(candidates, fitting)])
    compared = _compare(candidates, distinct_pairs(pairs), strict=note == TO_THE_NOISE)
    if note == NO_EDITS:
        compared = compared.take(~compared.is_edited)
    return _without_shots(candidates, compared)


def turned_sketches(images: ImageSet, rows: np.ndarray) -> np.ndarray:
    """Return the sketches of these rows by which turned and flipped copies are proposed."""
    return _sketches(aligning.turned_sketches, _cached_thumbnails(images, rows), len(rows))


def among_images(
    images: np.ndarray, device: torch.device | None = None, reach: Reach | None = None
) -> np.ndarray:
    """Return, for each uint8 image of (N, H, W, C), the row that represents its group of copies."""
    keys, rows, places = np.unique(image_hashes(images), return_index=True, return_inverse=True)
    candidates = _array_candidates(images, rows, keys)
    sketches = _sketches(aligning.sketches, candidates.thumbnails, len(rows))
    if reach is None:
        are_photos = wants_scan("auto", images.shape)
        reach = BY_SKETCH if are_photos else BY_SMALL_SKETCH
    groups = _search(candidates, sketches, nearest(sketches, BACKGROUND, device), reach).groups
    return rows[best_of(groups, [])][places]


def are_copies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return whether each uint8 image of (N, H, W, C) is a copy of the other array's in its row."""
    images = np.concatenate([first, second])
    rows = np.arange(len(images))
    candidates = _array_candidates(images, rows, image_hashes(images))
    matching = _compare(candidates, rows.reshape(2, -1).T, strict=False).copies()
    return np.isin(rows[: len(first)], matching.pairs)


def _array_candidates(images: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> _Candidates:
    def image(place: int) -> Image.Image:
        pixels = images[rows[place]]
        if pixels.shape[2] == 3:
            return Image.fromarray(pixels)
        # Channels that are not colours are laid side by side, so that each of them counts.
        return Image.fromarray(pixels.swapaxes(1, 2).reshape(len(pixels), -1))

    _, height, width, _ = images.shape
    return _Candidates(
        keys=keys,
        sizes=np.broadcast_to((width, height), (len(rows), 2)),
        thumbnails=_LazyThumbnails(image, len(rows)),
        open=lambda place: Scales.of(image(place)).overview,
        encoding=lambda _: "",
        thorough=False,
    )


def _candidates(
    images: ImageSet, rows: np.ndarray, keys: np.ndarray, sizes: np.ndarray
) -> _Candidates:
    return _Candidates(
        keys=keys,
        sizes=sizes,
        thumbnails=_cached_thumbnails(images, rows),
        open=lambda place: read_overview(images, rows[place]),
        encoding=lambda place: images.encoding(rows[place]),
        thorough=True,
    )


def _sketches(
    sketch: Callable[[np.ndarray], np.ndarray], thumbnails: np.ndarray | _LazyThumbnails, count: int
) -> np.ndarray:
    sketches = np.empty((count, aligning.SKETCH_SIDE**2), np.float32)
    for block in blocks(count, SKETCH_BATCH):
        sketches[block] = sketch(thumbnails[block])
    return sketches


def _cached_thumbnails(images: ImageSet, rows: np.ndarray) -> np.ndarray:
    """Return the thumbnails that the scan left in the cache, making any that are missing."""

    def work(batch: list[int]) -> list[JobResult]:
        try:
            # `read_overview` is quicker, but would not give the very thumbnail that the scan makes.
            scales, _ = read_scales(images, rows[batch[0]])
            return [aligning.thumbnail(scales.overview).tobytes()]
        except (Unreadable, NotAnImage) as error:
            return [cause_of(error)]

    thumbnails = np.zeros((len(rows), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
    cache_keys = [thumbnail_key(images.identity(row)) for row in rows.tolist()]
    for place, result in run_jobs(cache_keys, work, "thumbnails", 1):
        if isinstance(result, bytes):
            thumbnails[place] = np.frombuffer(result, np.uint8).reshape(thumbnails.shape[1:])
    return thumbnails


def _search(
    candidates: _Candidates, vectors: np.ndarray, neighbours: Neighbours, reach: Reach
) -> Copies:
    """Group the copies. The `neighbours` are those of the `vectors`: embeddings or sketches."""
    count = len(candidates.keys)
    strict, is_uniform = _likeness(_sample_without_versions(candidates))
    if is_uniform:
        arbitrary = np.arange(min(count // 2, TRIAL_PAIRS) * 2).reshape(-1, 2)
        passed = _compare(candidates, arbitrary, strict).copies()
        if len(passed.pairs) > MAX_SHARE_BY_CHANCE * len(arbitrary):
            return Copies(np.arange(count), np.ones(count), ONLY_EXACT)

    proposed = candidate_pairs(neighbours, reach)
    if candidates.thorough:
        by_thumbnails = _pairs_by_thumbnails(candidates, neighbours, strict)
        proposed = distinct_pairs(np.vstack([proposed, by_thumbnails]))
    areas = candidates.sizes.prod(1)
    compared = _compare(candidates, proposed, strict)
    while True:
        groups = connected(count, compared.copies().pairs)
        further = pairs_across_groups(groups, vectors, areas, neighbours, reach)
        new = _compare(candidates, further, strict)
        compared = _Compared(*map(np.concatenate, zip(compared, new, strict=True)))
        if not len(new.copies().pairs):
            break
    copies = compared.copies()
    if candidates.thorough and not strict:
        near_misses = pairs_between(groups, compared.pairs[compared.mismatches >= 1])
        if len(near_misses) <= max(MAX_NEAR_MISSES * count, MIN_SAMPLE):
            return _without_shots(candidates, compared)
        plain = copies.take(~copies.is_edited)
        return join_pairs(count, plain.pairs, plain.mismatches, NO_EDITS)
    if candidates.thorough:
        shots = _separate_shots(candidates, groups)
        copies = copies.take(keeping_apart(copies.pairs, copies.mismatches, shots))
    return join_pairs(count, copies.pairs, copies.mismatches, TO_THE_NOISE if strict else "")


def _pairs_by_thumbnails(
    candidates: _Candidates, neighbours: Neighbours, strict: bool
) -> np.ndarray:
    """Return pairs that the embeddings may miss, since a turn or a flip can move one far.

    In a set that is alike by nature a crop does too, compared with how near the other images are.
    So there each image is also paired with the neighbour that its thumbnail fits best.
    """
    count = len(candidates.keys)
    sketches = _sketches(aligning.turned_sketches, candidates.thumbnails, count)
    pairs = candidate_pairs(nearest(sketches, BACKGROUND), BY_ALIKE_SKETCH if strict else BY_SKETCH)
    return np.vstack([pairs, _best_fits(candidates, neighbours.rows)]) if strict else pairs


def _best_fits(candidates: _Candidates, partners: np.ndarray) -> np.ndarray:
    """Pair each image with the one of its `partners`, if any, that its thumbnail fits best."""
    places = np.flatnonzero((partners >= 0).any(1)).tolist()

    def best_fit(place: int) -> tuple[int, int]:
        others = partners[place][partners[place] >= 0]
        own = candidates.thumbnails[np.full(len(others), place)]
        return place, others[aligning.search(own, candidates.thumbnails[others])[0].argmax()]

    def best_fits() -> np.ndarray:
        with (
            thread_map(len(places)) as each,
            progress("fit", len(places), "image", delay=3, leave=False) as bar,
        ):
            found = []
            for pair in each(best_fit, places):
                found.append(pair)
                bar.update(1)
        return np.array(found, int).reshape(-1, 2)

    return run_once(best_fits)


def _separate_shots(candidates: _Candidates, groups: np.ndarray) -> np.ndarray:
    """Return the pairs within the groups that were saved alike, and fail the strict test.

    A copy that has lost its noise to compression can match several shots, and would join them.
    """
    sizes = np.bincount(groups)[groups]
    places = np.flatnonzero((sizes > 2) & (sizes <= MAX_VERSIONS))
    encodings = np.array([candidates.encoding(place) for place in places.tolist()], str)
    alike = [np.empty((0, 2), int)]
    for members in members_of(groups[places]):
        same_encoding = encodings[members, None] == encodings[members]
        saved_alike = same_encoding & ~_are_resized(candidates.sizes[places[members]])
        alike.append(places[members][np.argwhere(np.triu(saved_alike, 1))])
    pairs = np.vstack(alike)
    matching = _compare(candidates, pairs, strict=True).copies().pairs
    return pairs[~np.isin(pairs @ (len(groups), 1), matching @ (len(groups), 1))]


def _without_shots(candidates: _Candidates, compared: _Compared) -> Copies:
    """Join the copies, without the edited ones that may be separate shots."""
    count = len(candidates.keys)
    pairs, mismatches, is_edited = compared.copies()
    near_misses = compared.pairs[compared.mismatches >= 1]
    is_accepted = ~is_edited
    is_accepted[is_edited] = accepted_edits(
        connected(count, pairs[~is_edited]),
        pairs[is_edited],
        near_misses,
        candidates.sizes.prod(1),
        lambda further: _compare(candidates, further, strict=False).copies().pairs,
    )
    return join_pairs(count, pairs[is_accepted], mismatches[is_accepted])


def _likeness(sample: np.ndarray) -> tuple[bool, bool]:
    """Return whether a set is alike by nature, and whether it is uniform, from some thumbnails."""
    if len(sample) < MIN_SAMPLE:
        return False, False
    is_other = ~np.eye(len(sample), dtype=bool)
    to_others = _correlations(sample)[is_other].reshape(len(sample), -1)
    is_alike = np.median(np.quantile(to_others, 0.9, axis=1)) > ALIKE_CORRELATION
    is_uniform = np.quantile(to_others, 0.1) > UNIFORM_CORRELATION
    return bool(is_alike), bool(is_uniform)


def _sample_without_versions(candidates: _Candidates) -> np.ndarray:
    """Return some random thumbnails, with only one for all the versions of a photo.

    Its resized and recompressed versions would otherwise make the set seem alike by nature. A
    camera's shots of one thing look the same too, but many of them share a size and an encoding.
    """
    sample = candidates.thumbnails[:MAX_SAMPLE]
    twins = _correlations(sample) > TWIN_CORRELATION
    np.fill_diagonal(twins, False)
    places = np.flatnonzero(twins.any(1))
    twins = twins[np.ix_(places, places)]
    encodings = np.array([candidates.encoding(place) for place in places.tolist()], str)
    saved_alike = (encodings[:, None] == encodings) & ~_are_resized(candidates.sizes[places])
    is_shot = (twins & saved_alike).sum(1) >= MIN_SHOT_TWINS
    is_repeat = np.tril(twins & ~saved_alike).any(1)
    return np.delete(sample, places[is_repeat & ~is_shot], axis=0)


def _correlations(thumbnails: np.ndarray) -> np.ndarray:
    rows = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    rows = unit(rows - rows.mean(1, keepdims=True))
    return rows @ rows.T


def _are_resized(sizes: np.ndarray) -> np.ndarray:
    """Return, for each two of these widths and heights, whether resizing best explains them."""
    first, second = sizes[:, None].astype(float), sizes[None].astype(float)
    ratios = first / second
    rounding = (1 / np.minimum(first, second)).sum(2)
    same_shape = abs(np.log(ratios[..., 0] / ratios[..., 1])) <= rounding
    far_apart = abs(np.log(ratios)).max(2) > np.log(MAX_CROP_RATIO)
    return (ratios != 1).any(2) & (same_shape | far_apart)


def _compare(candidates: _Candidates, pairs: np.ndarray, strict: bool) -> _Compared:
    """Compare the pairs, and return those that are copies or near misses."""
    aligned, boxes, orientations = run_once(lambda: _align(candidates, pairs))
    with_edits = candidates.thorough and not strict

    def work(batch: list[int]) -> list[JobResult]:
        results: list[JobResult] = []
        opened = lru_cache(2)(candidates.open)  # Successive pairs often share their first image.
        for index in batch:
            placement = Placement(boxes[index], orientations[index])
            if with_edits and not may_match(candidates.thumbnails[aligned[index]], placement):
                results.append(np.full(2, np.inf, "<f8").tobytes())
                continue
            try:
                first, second = map(opened, aligned[index].tolist())
            except (Unreadable, NotAnImage) as error:
                results.append(cause_of(error))
                continue
            both = mismatch(first, second, placement)
            plain, edited = both.strict if strict else both.loose, np.inf
            if with_edits and plain >= 1:
                edited = edit_mismatch(first, second, placement)
            results.append(np.array([plain, edited], "<f8").tobytes())
        return results

    hashes = candidates.keys[aligned].tolist()
    keys = [f"{first} {second} {MATCHING_VERSION} {strict}" for first, second in hashes]
    found = np.full((len(aligned), 2), np.inf)
    cached = candidates.thorough
    for index, result in run_jobs(keys, work, "compare", COMPARE_BATCH, unit="pair", cached=cached):
        if isinstance(result, bytes):
            found[index] = np.frombuffer(result, "<f8")
    is_edited = ~(found[:, 0] < 1)
    mismatches = np.where(is_edited, found[:, 1], found[:, 0])
    return _Compared(aligned, mismatches, is_edited).take(np.isfinite(mismatches))


def _align(candidates: _Candidates, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pairs whose thumbnails fit each other, with their boxes and orientations."""
    correlations = np.empty(len(pairs))
    boxes = np.empty((len(pairs), 4))
    orientations = np.empty(len(pairs), int)

    def align(block: slice) -> int:
        first, second = candidates.thumbnails[pairs[block].T]
        found = aligning.search(first, second, candidates.thorough)
        correlations[block], boxes[block], orientations[block] = found
        return len(first)

    with (
        thread_map(len(pairs)) as each,
        progress("align", len(pairs), "pair", delay=3, leave=False) as bar,
    ):
        for count in each(align, blocks(len(pairs), ALIGN_BATCH)):
            bar.update(count)
    fits = correlations > MIN_CORRELATION
    return pairs[fits], boxes[fits], orientations[fits]
