"""Extracting the features of images, or fetching them from the cache if they are there."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from copy import copy
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from PIL.Image import Resampling

from rkm.corruptions import CORRUPTIONS, Corruption
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.io.pixels import short_hash
from rkm.scan.backbone import SIDE, Backbone, NoBackbone, Pooled
from rkm.scan.cache import FeatureCache
from rkm.scan.checks.base import unit
from rkm.scan.duplicates.aligning import thumbnail
from rkm.scan.quality import UNRATED, is_large_enough, shipped_model
from rkm.scan.scales import Scales, read_scales
from rkm.scan.texture import echoes, sharpness, texture, tones
from rkm.scan.workers import JobResult, run_jobs
from rkm.utils.precision import FULL, MIXED, preferring

# This is part of every cache key, so give it a new value whenever the decoding, the scales or the
# texture features change. Saved models hold checks that were fitted to today's, and will need them.
PREPROCESSING = "4"
# A CPU takes one image at a time, so that not even the rounding of its features depends on others.
GPU_BATCH_SIZE = 32
HEADER = np.dtype([("key", "<u8"), ("size", "<u4", 2), ("lengths", "<u4", 2)])


class Job(NamedTuple):
    """One image whose features are wanted."""

    row: int
    corruption: str = ""  # the name of a synthetic corruption to apply first, if any


class Record(NamedTuple):
    """The features of one image, as the cache holds them."""

    key: int  # a hash of the pixels, which no file name or format changes
    size: tuple[int, int]  # the image's own width and height
    texture: np.ndarray  # float16: the backbone's early features, then those of `rkm.scan.texture`
    # A corrupted image does not get these two.
    embedding: np.ndarray  # float16: the backbone's final features
    rating: np.ndarray  # float16: as `QualityModel.rate` gives it, or NaN where it does not apply

    def to_bytes(self) -> bytes:
        header = np.array((self.key, self.size, (len(self.texture), len(self.embedding))), HEADER)
        values = np.concatenate([self.texture, self.embedding, self.rating]).astype("<f2")
        return header.tobytes() + values.tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Record":
        key, size, lengths = np.frombuffer(stored, HEADER, 1)[0]
        values = np.frombuffer(stored, "<f2", offset=HEADER.itemsize)
        return cls(int(key), tuple(size.tolist()), *np.split(values, lengths.cumsum()))


def extract(
    images: ImageSet, backbone: Backbone | None, jobs: Sequence[Job], label: str
) -> Iterator[tuple[int, Record]]:
    """Yield each job's number and record, in any order, under a progress bar with this label.

    Either all the jobs have a corruption or none has, and those on one image follow each other.
    An image that cannot be read yields nothing, and is added to `images.unreadable`. Without a
    backbone the images are only decoded, and their records have a key and a size alone.
    """
    keys = [cache_key(images.identity(job.row), backbone, job.corruption) for job in jobs]
    batch_size = GPU_BATCH_SIZE if backbone and backbone.device.type != "cpu" else 1

    def work(batch: list[int]) -> list[JobResult]:
        if backbone is None:
            return [_decode_only(images, jobs[number].row) for number in batch]
        return _extract_batch(images, backbone, [jobs[number] for number in batch], cache)

    with closing(FeatureCache()) as cache:
        for number, result in run_jobs(keys, work, label, batch_size, [job.row for job in jobs]):
            if isinstance(result, str):
                images.unreadable[jobs[number].row] = result
            else:
                yield number, Record.from_bytes(result)


def cached_embeddings(hashes: Sequence[str], backbone: str | None = None) -> np.ndarray | None:
    """Return the embeddings that `cached_features` would, at unit length."""
    embeddings = None
    for row, record in _cached_records(hashes, backbone):
        if embeddings is None:
            embeddings = np.zeros((len(hashes), len(record.embedding)), np.float16)
        embeddings[row] = unit(record.embedding[None], np.float32)[0]
    return embeddings


def cached_features(
    hashes: Sequence[str], backbone: str | None = None
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the embeddings and texture features that scans cached for files with these hashes.

    They are float16, with zeros for a file that the cache lacks. The result is None if it lacks
    them all. Nothing is computed or downloaded.
    """
    embeddings = textures = None
    for row, record in _cached_records(hashes, backbone):
        if embeddings is None or textures is None:
            embeddings = np.zeros((len(hashes), len(record.embedding)), np.float16)
            textures = np.zeros((len(hashes), len(record.texture)), np.float16)
        embeddings[row], textures[row] = record.embedding, record.texture
    return None if embeddings is None or textures is None else (embeddings, textures)


def local_backbone(name: str | None) -> Backbone | None:
    """Return the named backbone, whose weights key the cache, or None if it needs a download."""
    try:
        with preferring("auto"):
            return Backbone(name, torch.device("cpu"), download=False)
    except NoBackbone:
        return None


def _cached_records(hashes: Sequence[str], name: str | None) -> Iterator[tuple[int, Record]]:
    """Yield the place and the record of each hash that the cache has for the named backbone."""
    usual = local_backbone(name)
    if usual is None:
        return
    # A hash does not tell in which precision the file was scanned, or at which bit depth.
    backbones = {precision: copy(usual) for precision in (usual.precision, MIXED, FULL)}
    for precision, backbone in backbones.items():
        backbone.precision = precision
    depths = ["", *(f"@{bits}" for bits in (None, *range(16, 7, -1)))]
    variants = list(product(depths, backbones.values()))
    with closing(FeatureCache()) as cache:
        for row, digest in enumerate(hashes):
            keys = (cache_key(digest + depth, backbone) for depth, backbone in variants)
            stored = next(filter(None, map(cache.get, keys)), None)
            if stored:
                yield row, Record.from_bytes(stored)


def quality_inputs(scales: Scales, backbone: Backbone) -> np.ndarray:
    """Return what the model of quality is given for an image, as it is in a scan."""
    view = _view(scales)
    pooled = Pooled(*(part[0] for part in backbone(np.asarray(view)[None])))
    return _quality_inputs(view, pooled, _view_measures(view))


def cache_key(identity: str, backbone: Backbone | None, corruption: str = "") -> str:
    """Return the key of an image's features, or of those after the named corruption."""
    if backbone is None:
        return f"{identity} {PREPROCESSING} size"
    return f"{identity} {backbone.digest} {PREPROCESSING},{backbone.precision} {corruption}"


def patches_key(identity: str, backbone: Backbone, side: int) -> str:
    """Return the key of the features of an image's patches, when it is shown at this size."""
    return f"{identity} {backbone.digest} {PREPROCESSING},{backbone.patch_precision} patches {side}"


def thumbnail_key(identity: str) -> str:
    """Return the key of the thumbnail that the search for copies compares."""
    return f"{identity} {PREPROCESSING} thumbnail"


def cause_of(error: Unreadable | NotAnImage) -> str:
    """Return why an image is unreadable, in the table's words."""
    return str(error) or "it is no image file"


def corruption_named(name: str) -> Corruption:
    """Return the corruption or the drift of exposure that a job names."""
    return CORRUPTIONS.photos.get(name) or CORRUPTIONS.drifts[name]


def _decode_only(images: ImageSet, row: int) -> JobResult:
    try:
        scales, size = read_scales(images, row)
    except (Unreadable, NotAnImage) as error:
        return cause_of(error)
    nothing = np.empty(0)
    return Record(short_hash(scales.overview.tobytes()), size, nothing, nothing, nothing).to_bytes()


def _extract_batch(
    images: ImageSet, backbone: Backbone, jobs: list[Job], cache: FeatureCache
) -> list[JobResult]:
    results: list[JobResult] = [""] * len(jobs)
    views, pending = [], []
    read = lru_cache(1)(partial(read_scales, images))
    for index, job in enumerate(jobs):
        try:
            scales, size = read(job.row)
        except (Unreadable, NotAnImage) as error:
            results[index] = cause_of(error)
            continue
        key = short_hash(scales.overview.tobytes())
        if job.corruption:
            seed = short_hash(f"{key} {job.corruption}".encode())
            scales = scales.corrupted(corruption_named(job.corruption), seed)
        else:
            # The thumbnail is made while the image is open, so that it is decoded only once.
            cache.put(thumbnail_key(images.identity(job.row)), thumbnail(scales.overview).tobytes())
        pending.append((index, key, size, texture(scales.close_up)))
        views.append(_view(scales))
    if not views:
        return results
    whole = not jobs[0].corruption
    features = backbone(np.array(views), whole)
    for (index, key, size, fine), view, *pooled in zip(pending, views, *features, strict=True):
        own, coarse = Pooled(*pooled), _view_measures(view)
        rating = UNRATED if whole else np.empty(0)
        if whole and backbone.is_default and is_large_enough(size):
            rating = shipped_model().rate(_quality_inputs(view, own, coarse))
        textures = np.concatenate([own.early, fine, coarse])
        results[index] = Record(key, size, textures, own.final, rating).to_bytes()
    return results


def _view(scales: Scales) -> Image.Image:
    """Return the image as the backbone is shown it."""
    return scales.overview.resize((SIDE, SIDE), Resampling.BICUBIC)


def _view_measures(view: Image.Image) -> np.ndarray:
    return np.concatenate([echoes(view), tones(view)])


def _quality_inputs(view: Image.Image, pooled: Pooled, measures: np.ndarray) -> np.ndarray:
    return np.concatenate([pooled.blocks, pooled.final, sharpness(view), measures])
