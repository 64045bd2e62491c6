"""The check `defect`: small local faults in images that are otherwise alike.

Each place in an image is as unusual as its patch is far from the nearest patches of *other* images,
as in PatchCore (Roth et al. 2022). The set itself is dirty, so the bank of patches is then drawn a
second time, from the cleanest images. An image scores by its worst few places.
"""

import hashlib
from contextlib import closing
from dataclasses import dataclass, replace
from io import BytesIO
from math import isqrt
from typing import ClassVar, Self

import numpy as np
import torch
from PIL.Image import Resampling

from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.scan.cache import FeatureCache
from rkm.scan.checks.base import CheckResult, Results
from rkm.scan.features import cause_of, patches_key
from rkm.scan.scales import read_overview
from rkm.scan.scanned_set import ScannedSet
from rkm.scan.workers import JobResult, run_jobs
from rkm.utils.errors import RKMError

PLACES = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)
REASONS = "a local defect " + np.array(PLACES, object)


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen on magnetic tiles."""

    # The backbone sees images at this size. At 224 it is twice as quick, and misses small faults.
    side: int = 336
    # More images show more of what is normal, and all their patches are held in memory.
    max_images: int = 300
    # An image's patches take half a megabyte. Caching more of a set would crowd out all else.
    max_cached: int = 2000
    # The patches are projected on this many principal axes. Fewer are quicker, and lose faults.
    n_axes: int = 128
    # The bank holds this many patches. The time to score an image grows in step with it.
    bank_size: int = 10_000
    # A patch is compared with its nearest in this many images. With only one, a few images that
    # have the same fault would excuse each other.
    n_neighbours: int = 6
    # An image scores the mean of this many places. Fewer find smaller faults, and more specks.
    n_worst: int = 8
    # The second bank is drawn from this share of the images. More lets faults into it.
    inlier_share: float = 0.8
    # This share of a place's median distance is forgiven, since an edge varies in every image.
    place_discount: float = 0.5
    # The threshold lies this many times as far from the median score as the upper quartile does.
    # Less finds fainter faults, and flags more clean images.
    quartile_steps: float = 2.1
    # It lies at least this far from the median, so that a uniform set is not split on trifles.
    min_gap: float = 0.07


SETTINGS = Settings()


@dataclass(frozen=True)
class Defect:
    """A bank of normal patches, and the distances from it that are usual."""

    MIN_IMAGES: ClassVar[int] = 20

    axes: np.ndarray
    bank: np.ndarray  # (images, patches of each, axes)
    bank_keys: np.ndarray  # of those images
    usual_distances: np.ndarray  # the median at each place
    limits: np.ndarray  # the raw score of the median image, and the threshold

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        chosen = scanned.distinct[: SETTINGS.max_images]
        patches = _patches_of(scanned, scanned.rows[chosen])
        return cls.from_patches(patches, scanned.features.keys[chosen])

    @classmethod
    def from_patches(cls, patches: np.ndarray, keys: np.ndarray) -> Self:
        """Fit to the patches, (images, places, channels), of the images with these keys."""
        shuffled_places = np.random.RandomState(0).rand(*patches.shape[:2]).argsort(1)

        def draw(rows: np.ndarray) -> np.ndarray:
            places = shuffled_places[rows, : SETTINGS.bank_size // len(rows)]
            return patches[rows[:, None], places].astype(np.float32)

        inliers = np.arange(len(keys))
        sample = draw(inliers).reshape(-1, patches.shape[2])
        axes = np.linalg.eigh(np.cov(sample.T))[1][:, -SETTINGS.n_axes :].astype(np.float32)
        for _ in range(2):
            check = cls(axes, draw(inliers) @ axes, keys[inliers], np.empty(0), np.empty(0))
            distances = np.array(list(map(check.distances, keys, patches)))
            usual = np.median(distances, axis=0)
            scores = _mean_of_worst(distances - SETTINGS.place_discount * usual)
            inliers = np.flatnonzero(scores <= np.quantile(scores, SETTINGS.inlier_share))
        median, upper = np.quantile(scores, (0.5, 0.75))
        threshold = median + max(SETTINGS.quartile_steps * (upper - median), SETTINGS.min_gap)
        return replace(check, usual_distances=usual, limits=np.array([median, threshold]))

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        return self.score_distances(self._distances_of(scanned))

    def distances(self, key: np.uint64, patches: np.ndarray) -> np.ndarray:
        """Return each patch's mean distance from the bank's nearest images, its own excepted."""
        own = torch.from_numpy(patches.astype(np.float32) @ self.axes)
        others = torch.from_numpy(self.bank[self.bank_keys != key]).flatten(0, 1)
        # The patch's own squared length does not change which are nearest, so it is added last.
        squares = torch.addmm(others.square().sum(1), own, others.T, alpha=-2)
        to_each_image = squares.unflatten(1, (-1, self.bank.shape[1])).amin(2)
        nearest = to_each_image.topk(SETTINGS.n_neighbours, largest=False).values
        nearest = nearest + own.square().sum(1, keepdim=True)
        return nearest.clip(min=0).sqrt().mean(1).numpy().astype(np.float16)

    def score_distances(self, distances: np.ndarray) -> CheckResult:
        """Turn distances, (images, places), into scores and heat maps on the same scale."""
        median, threshold = self.limits
        normal = SETTINGS.place_discount * self.usual_distances + median
        heat = (distances - normal.astype(np.float32)) / np.float32(threshold - median)
        side = isqrt(heat.shape[1])
        worst_place = np.array(np.divmod(heat.argmax(1), side))
        down, across = (3 * (worst_place + 0.5) // side).astype(int)
        heat_maps = heat.reshape(-1, side, side)
        return CheckResult(_mean_of_worst(heat), REASONS[down, across], heat_maps=heat_maps)

    def _distances_of(self, scanned: ScannedSet) -> np.ndarray:
        """Return `distances` for each readable image. They are cached for this very bank."""
        rows = scanned.rows
        patch_keys = [_patch_key(scanned, row) for row in rows]
        bank = hashlib.sha256(self.bank.tobytes() + self.bank_keys.tobytes()).hexdigest()[:32]

        def work(batch: list[int]) -> list[JobResult]:
            (index,) = batch
            patches = cache.get(patch_keys[index])
            if patches is None:
                extracted = _extract_patches(scanned, rows[index])
                if isinstance(extracted, str):
                    return [extracted]
                patches = extracted
                if index < SETTINGS.max_cached:
                    cache.put(patch_keys[index], patches)
            found = self.distances(scanned.features.keys[index], np.load(BytesIO(patches)))
            return [found.astype("<f2").tobytes()]

        distances = np.empty((len(rows), len(self.usual_distances)), np.float16)
        keys = [f"{key} {bank}" for key in patch_keys]
        with closing(FeatureCache()) as cache:
            for index, result in run_jobs(keys, work, "parts", 1):
                distances[index] = np.frombuffer(_required(result, scanned, rows[index]), "<f2")
        return distances


def _mean_of_worst(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[:, -SETTINGS.n_worst :].mean(1, dtype=float)


def _patches_of(scanned: ScannedSet, rows: np.ndarray) -> np.ndarray:
    """Return the patches of the images in these rows, as float16 (rows, places, channels)."""

    def work(batch: list[int]) -> list[JobResult]:
        return [_extract_patches(scanned, rows[index]) for index in batch]

    results = dict(run_jobs([_patch_key(scanned, row) for row in rows], work, "learn parts", 1))
    files = [_required(results[index], scanned, row) for index, row in enumerate(rows)]
    return np.array([np.load(BytesIO(file)) for file in files])


def _patch_key(scanned: ScannedSet, row: int) -> str:
    return patches_key(scanned.images.identity(row), scanned.backbone, SETTINGS.side)


def _extract_patches(scanned: ScannedSet, row: int) -> JobResult:
    """Return one image's patches at unit length, as the bytes of a .npy file."""
    try:
        overview = read_overview(scanned.images, row)
    except (Unreadable, NotAnImage) as error:
        return cause_of(error)
    view = overview.resize((SETTINGS.side, SETTINGS.side), Resampling.BICUBIC)
    patches = scanned.backbone.patches(np.array(view)[None])[0]
    patches /= np.linalg.norm(patches, axis=1, keepdims=True).clip(1e-12)
    file = BytesIO()
    np.save(file, patches.astype(np.float16))
    return file.getvalue()


def _required(result: JobResult, scanned: ScannedSet, row: int) -> bytes:
    """Return a job's bytes. Its image was readable a moment ago, so a failure stops the scan."""
    if isinstance(result, str):
        name = scanned.images.names[row]
        raise RKMError(f"{name} became unreadable during the scan ({result}). Scan again.")
    return result
