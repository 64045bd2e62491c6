"""Pictures to features: from the cache where they are, and through the backbone where not."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

import numpy as np
import torch
from PIL.Image import Resampling

from rkm.images import decoding
from rkm.images.damage import DAMAGES
from rkm.images.faults import NotAnImage, Unreadable
from rkm.images.measures import echoes, texture, tones
from rkm.images.pictures import Pictures
from rkm.images.scales import Scales
from rkm.networks.backbone import SIDE, Backbone
from rkm.runtime import distributed
from rkm.runtime.devices import without_tf32
from rkm.runtime.progress import progress
from rkm.scanning.cache import FeatureCache

# Part of every cache key. Saved models hold checks that were fitted to these features, so a change
# to the views or the measures needs a new name here, and the old way kept for those models.
PREPROCESSING = "1,float32"
CPU_BATCH, GPU_BATCH = 2, 32  # a core is quickest while its batch fits in its cache
MAX_WORKERS = 8  # each may hold a decoded photo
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
    def __init__(self, pictures: Pictures, backbone: Backbone) -> None:
        self.pictures, self.backbone = pictures, backbone

    def run(self, jobs: Sequence[Job], label: str) -> list[Record | None]:
        """None where the picture is unreadable; `pictures.unreadable` then has the cause.

        The jobs are all plain or all spoiled, and those on one picture follow each other.
        """
        keys, cache = [self._cache_key(job) for job in jobs], FeatureCache()
        stored = {key: cache.get(key) for key in dict.fromkeys(keys)}
        # Copies of a file have one key, and are done once.
        missing = {key: job for key, job in zip(keys, jobs, strict=True) if stored[key] is None}
        todo, causes = list(missing.items()), {}
        size = CPU_BATCH if self.backbone.device.type == "cpu" else GPU_BATCH
        # The processes of a team start apart, and then find each other's work in the cache.
        first = distributed.span(len(todo)).start
        batches = _batches(todo[first:] + todo[:first], size)

        def work(batch: list[tuple[str, Job]]) -> int:
            stored.update((key, cache.get(key)) for key, _ in batch)
            for key, outcome in self._extract([pair for pair in batch if not stored[pair[0]]]):
                if isinstance(outcome, str):
                    causes[key] = outcome
                else:
                    stored[key] = value = outcome.to_bytes()
                    cache.put(key, value)
            return len(batch)

        with (
            decoding.own_limits(),
            without_tf32(),
            _workers() as each,
            progress(label, len(todo), "image", delay=1, smoothing=0.05) as bar,
        ):
            for count in each(work, batches):
                bar.update(count)
        cache.close()
        for key, job in zip(keys, jobs, strict=True):
            if key in causes:
                self.pictures.unreadable[job.row] = causes[key]
        return [Record.from_bytes(value) if (value := stored[key]) else None for key in keys]

    def _cache_key(self, job: Job) -> str:
        content = self.pictures.identity(job.row)
        return f"{content} {self.backbone.digest} {PREPROCESSING} {job.damage}"

    def _extract(self, batch: list[tuple[str, Job]]) -> Iterator[tuple[str, Record | str]]:
        """Each key with its record, or with the cause of its having none."""
        views, rest = [], []
        for row, group in groupby(batch, lambda pair: pair[1].row):
            try:
                scales, size = self.pictures.open(row)
            except (Unreadable, NotAnImage) as error:
                yield from ((key, str(error) or "it is no image file") for key, _ in group)
                continue
            own = _hashed(scales.overview.tobytes())
            for key, job in group:
                view, measures = _seen(scales, job.damage, own)
                views.append(view)
                rest.append((key, own, size, measures))
        if views:
            features = self.backbone(np.array(views), whole=not batch[0][1].damage)
            for (key, own, size, measures), early, final in zip(rest, *features, strict=True):
                yield key, Record(own, size, np.concatenate([early, measures]), final)


def _seen(scales: Scales, damage: str, key: int) -> tuple[np.ndarray, np.ndarray]:
    """What the backbone is shown, and the plain measures."""
    if damage:
        scales = scales.spoiled(DAMAGES[damage], _hashed(f"{key} {damage}".encode()))
    view = scales.overview.resize((SIDE, SIDE), Resampling.BICUBIC)
    return np.asarray(view), np.concatenate([texture(scales.close_up), echoes(view), tones(view)])


def _hashed(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


def _batches(todo: list[tuple[str, Job]], size: int) -> list[list[tuple[str, Job]]]:
    """Of about `size`. A picture's jobs stay together, so that it is decoded once."""
    batches: list[list[tuple[str, Job]]] = []
    for _, group in groupby(todo, lambda pair: pair[1].row):
        if not batches or len(batches[-1]) >= size:
            batches.append([])
        batches[-1] += group
    return batches


@contextmanager
def _workers() -> Iterator[Callable[..., Iterator[int]]]:
    """Threads that each take a batch all the way, so that decoding overlaps with the network."""
    threads = torch.get_num_threads()
    count = min(threads, MAX_WORKERS)
    try:
        with ThreadPool(count, torch.set_num_threads, [threads // count]) as pool:
            yield pool.imap_unordered
    finally:
        torch.set_num_threads(threads)
