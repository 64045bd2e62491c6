"""The features of images: from the cache where they are, and from the backbone where not."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from PIL.Image import Resampling

from rkm.corruptions import CORRUPTIONS
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.io.pixels import short_hash
from rkm.scan.backbone import SIDE, Backbone, NoBackbone
from rkm.scan.cache import FeatureCache
from rkm.scan.checks.base import unit
from rkm.scan.duplicates.aligning import thumbnail
from rkm.scan.scales import Scales, read_scales
from rkm.scan.texture import echoes, texture, tones
from rkm.scan.workers import JobResult, outcomes
from rkm.utils.precision import FULL, MIXED, preferring

# Part of every cache key, so any change to the decoding, the views or the measures needs a new name
# here. Saved models hold checks fitted to the views and measures, and need their old way kept.
PREPROCESSING = "2"
# A core is quickest while its batch fits in its cache, but in bfloat16 each pass repacks weights.
CPU_BATCH, GPU_BATCH = {FULL: 2, MIXED: 8}, 32
HEADER = np.dtype([("key", "<u8"), ("size", "<u4", 2), ("looks", "<u4")])


class Job(NamedTuple):
    row: int
    damage: str = ""  # the kind to spoil the picture with first


class Record(NamedTuple):
    key: int  # a hash of the pixels, which no name or format changes
    size: tuple[int, int]  # the picture's own width and height
    look: np.ndarray  # float16: the backbone's early features, then the plain measures
    subject: np.ndarray  # float16: its final features; none for a spoiled picture

    def to_bytes(self) -> bytes:
        header = np.array((self.key, self.size, len(self.look)), HEADER)
        return header.tobytes() + np.concatenate([self.look, self.subject]).astype("<f2").tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Record":
        key, size, looks = np.frombuffer(stored, HEADER, 1)[0]
        values = np.frombuffer(stored, "<f2", offset=HEADER.itemsize)
        return cls(int(key), tuple(size.tolist()), values[:looks], values[looks:])


class Extractor:
    def __init__(self, pictures: ImageSet, backbone: Backbone) -> None:
        self.pictures, self.backbone = pictures, backbone

    def run(self, jobs: Sequence[Job], label: str) -> Iterator[tuple[int, Record]]:
        """Each job's number and record, in any order. For the rest, see `pictures.unreadable`.

        The jobs are all plain or all spoiled, and those on one picture follow each other.
        """
        identity, backbone = self.pictures.identity, self.backbone
        keys = [cache_key(identity(job.row), backbone, job.damage) for job in jobs]
        size = CPU_BATCH[backbone.precision] if backbone.device.type == "cpu" else GPU_BATCH

        def work(batch: list[int]) -> list[JobResult]:
            return self._extract([jobs[number] for number in batch], cache)

        with closing(FeatureCache()) as cache:
            for number, outcome in outcomes(keys, work, label, size, [job.row for job in jobs]):
                if isinstance(outcome, str):
                    self.pictures.unreadable[jobs[number].row] = outcome
                else:
                    yield number, Record.from_bytes(outcome)

    def _extract(self, jobs: list[Job], cache: FeatureCache) -> list[JobResult]:
        results: list[JobResult] = [""] * len(jobs)
        views, rest, opened = [], [], lru_cache(1)(partial(read_scales, self.pictures))
        for place, job in enumerate(jobs):
            try:
                scales, size = opened(job.row)
            except (Unreadable, NotAnImage) as error:
                results[place] = cause_of(error)
                continue
            own = short_hash(scales.overview.tobytes())
            view, measures = _seen(scales, job.damage, own)
            views.append(view)
            rest.append((place, own, size, measures))
            if not job.damage:  # while the picture is open, for the search for copies
                key = thumbnail_key(self.pictures.identity(job.row))
                cache.put(key, thumbnail(scales.overview).tobytes())
        if views:
            features = self.backbone(np.array(views), whole=not jobs[0].damage)
            for (place, own, size, measures), early, final in zip(rest, *features, strict=True):
                look = np.concatenate([early, measures])
                results[place] = Record(own, size, look, final).to_bytes()
        return results


def cache_key(content: str, backbone: Backbone, damage: str = "") -> str:
    return f"{content} {backbone.digest} {PREPROCESSING},{backbone.precision} {damage}"


def thumbnail_key(content: str) -> str:
    return f"{content} {PREPROCESSING} thumbnail"


def cause_of(error: Unreadable | NotAnImage) -> str:
    return str(error) or "it is no image file"


def _seen(scales: Scales, damage: str, key: int) -> tuple[np.ndarray, np.ndarray]:
    """What the backbone is shown, and the plain measures."""
    if damage:
        scales = scales.spoiled(
            (CORRUPTIONS.photos | CORRUPTIONS.drifts)[damage],
            short_hash(f"{key} {damage}".encode()),
        )
    view = scales.overview.resize((SIDE, SIDE), Resampling.BICUBIC)
    return np.asarray(view), np.concatenate([texture(scales.close_up), echoes(view), tones(view)])


def cached_subjects(hashes: Sequence[str], backbone: str | None = None) -> np.ndarray | None:
    """float16 rows at unit length, and zeros for a file that is absent. None if all are."""
    try:
        networks = [_network(backbone, precision) for precision in (MIXED, FULL)]
    except NoBackbone:
        return None
    subjects = None
    with closing(FeatureCache()) as cache:
        for row, content in enumerate(hashes):
            # The table does not say at which depth a 16-bit file was read, or in which precision.
            identities = [content, *(f"{content}@{bits}" for bits in (None, *range(16, 7, -1)))]
            records = (cache.get(cache_key(*pair)) for pair in product(identities, networks))
            if stored := next(filter(None, records), None):
                subject = unit(Record.from_bytes(stored).subject[None])[0]
                if subjects is None:
                    subjects = np.zeros((len(hashes), len(subject)), np.float16)
                subjects[row] = subject
    return subjects


def _network(name: str | None, precision: str) -> Backbone:
    with preferring(precision):
        return Backbone(name, torch.device("cpu"), download=False)
