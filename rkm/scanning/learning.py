"""A set's features, and the norms that the checks learn from them."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rkm.detection.checks import CHECKS
from rkm.detection.checks.base import Features, Lessons, Study
from rkm.detection.norms import Norms
from rkm.images.damage import DAMAGES, HARMLESS
from rkm.images.pictures import Pictures
from rkm.networks.backbone import Backbone
from rkm.scanning.extracting import Extractor, Job

# Of each kind. A lesson costs over half as much as an image, and twice as many gained little.
LESSONS, HARMLESS_LESSONS = 10, 40


class Measured(NamedTuple):
    pictures: Pictures
    rows: np.ndarray  # of the readable ones, to which the rest belongs
    features: Features
    sizes: np.ndarray  # width, height

    def spread(self, values: np.ndarray, missing: object) -> np.ndarray:
        """From a row for each readable picture to a row for each picture."""
        every = np.full((len(self.pictures), *values.shape[1:]), missing, values.dtype)
        every[self.rows] = values
        return every


def measure(pictures: Pictures, backbone: Backbone) -> Measured:
    jobs = [Job(row) for row in range(len(pictures)) if row not in pictures.unreadable]
    outcomes = Extractor(pictures, backbone).run(jobs, "scan")
    rows = [job.row for job, record in zip(jobs, outcomes, strict=True) if record]
    records = [record for record in outcomes if record]
    features = Features(
        np.array([record.key for record in records], np.uint64),
        np.array([record.look for record in records], ndmin=2)[: len(rows)],
        np.array([record.subject for record in records], ndmin=2)[: len(rows)],
    )
    sizes = np.array([record.size for record in records], int).reshape(-1, 2)
    return Measured(pictures, np.array(rows, int), features, sizes)


def learn(
    measured: Measured, backbone: Backbone, names: Sequence[str], classes: np.ndarray | None
) -> tuple[Norms, dict[str, str]]:
    """The norms, and why each skipped check was skipped. `classes` has one for each picture.

    Copies count once, and neither names nor order change the result.
    """
    distinct = np.unique(measured.features.keys, return_index=True)[1]
    rows, features = measured.rows[distinct], measured.features.take(distinct)
    skipped = {
        name: f"it needs {least} different images to learn from, and there are {len(rows)}"
        for name in names
        if len(rows) < (least := CHECKS[name].MIN_IMAGES)
    }
    kinds = {name: CHECKS[name] for name in names if name not in skipped}
    lessons = None
    if any(kind.NEEDS_LESSONS for kind in kinds.values()):
        lessons = _lessons(Extractor(measured.pictures, backbone), rows, features.keys)
    labels = np.zeros(len(rows), int) if classes is None else classes[rows]
    study = Study(features, labels, lessons)
    checks = {name: kind.fit(study) for name, kind in kinds.items()}
    return Norms(checks, backbone.name, backbone.digest), skipped


def _lessons(extractor: Extractor, rows: np.ndarray, keys: np.ndarray) -> Lessons:
    """Each kind takes the pictures whose keys lie nearest its own hash.

    So a few new files replace few lessons, and the others are still in the cache.
    """
    chosen = []
    for name, damage in DAMAGES.items():
        count = HARMLESS_LESSONS if damage.reason == HARMLESS else LESSONS
        nearness = keys ^ np.uint64(zlib.crc32(name.encode()) << 32)
        chosen += [(int(place), name) for place in np.argsort(nearness)[:count]]
    chosen.sort()
    outcomes = extractor.run([Job(int(rows[place]), name) for place, name in chosen], "learn")
    taught = [
        (keys[place], record.look, DAMAGES[name].reason)
        for (place, name), record in zip(chosen, outcomes, strict=True)
        if record
    ]
    return Lessons(*map(np.array, zip(*taught, strict=True)))
