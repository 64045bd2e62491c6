"""The norms that the checks learn from a set."""

import zlib
from collections.abc import Sequence

import numpy as np

from rkm.detection.checks import CHECKS, defect
from rkm.detection.checks.base import Check, Lessons, Study, Unfit
from rkm.detection.checks.wrong_label import NO_CLASSES
from rkm.detection.norms import Norms
from rkm.images.damage import DAMAGES, HARMLESS
from rkm.images.labels import numbered
from rkm.scanning.drift import drift_shifts
from rkm.scanning.extracting import Extractor, Job
from rkm.scanning.measuring import Measured
from rkm.scanning.patches import patches_of

# Of each kind. A lesson costs over half as much as an image, and twice as many gained little.
LESSONS, HARMLESS_LESSONS = 10, 40


def learn(measured: Measured, names: Sequence[str]) -> tuple[Norms, dict[str, str]]:
    """The norms, and why each skipped check was skipped.

    Exact copies count once, and neither names nor order change the result.
    """
    rows, backbone = measured.rows[measured.distinct], measured.backbone
    names, skipped = [name for name in names if name in CHECKS], {}
    for name in names:
        if name == "wrong_label" and len(set(measured.features.labels) - {""}) < 2:
            skipped[name] = NO_CLASSES
        elif len(rows) < (least := CHECKS[name].MIN_IMAGES):
            skipped[name] = (
                f"it needs {least} different images to learn from, and there are {len(rows)}"
            )
    kinds = {name: CHECKS[name] for name in names if name not in skipped}
    study = _study(measured, {kind.NEEDS for kind in kinds.values()})
    checks: dict[str, Check] = {}
    for name, kind in kinds.items():
        try:
            checks[name] = kind.fit(study)
        except Unfit as why:
            skipped[name] = str(why)
    return Norms(checks, backbone.name, backbone.digest, backbone.precision), skipped


def _study(measured: Measured, needs: set[str]) -> Study:
    near, copies = measured.nearness if "neighbours" in needs else (None, None)
    pictures, backbone, rows = (
        measured.pictures,
        measured.backbone,
        measured.rows[measured.distinct],
    )
    features = measured.distinct_features()
    study = Study(features, numbered(features.labels)[1])
    if copies:
        # One image under two labels teaches neither.
        own = np.searchsorted(features.keys, measured.features.keys)
        features.labels[own[features.labels[own] != measured.features.labels]] = ""
        study = study._replace(neighbours=near, groups=copies.groups)
    if "lessons" in needs:
        extractor = Extractor(pictures, backbone)
        study = study._replace(lessons=_lessons(extractor, rows, features.keys))
        study = study._replace(drifts=drift_shifts(extractor, rows, features))
    if "patches" in needs:
        study = study._replace(patches=patches_of(pictures, backbone, rows[: defect.MAX_FITTED]))
    return study


def lesson_plan(keys: np.ndarray) -> list[tuple[int, str]]:
    """Places, and the damage to do there. Each kind takes the pictures whose keys lie nearest its
    own hash, so a few new files replace few lessons, and the others are still in the cache.
    """
    chosen = []
    for name, damage in DAMAGES.items():
        count = HARMLESS_LESSONS if damage.reason == HARMLESS else LESSONS
        nearness = keys ^ np.uint64(zlib.crc32(name.encode()) << 32)
        chosen += [
            (int(place), name)
            for place in np.argpartition(nearness, min(count, len(keys)) - 1)[:count]
        ]
    return sorted(chosen)


def _lessons(extractor: Extractor, rows: np.ndarray, keys: np.ndarray) -> Lessons:
    chosen = lesson_plan(keys)
    records = dict(extractor.run([Job(int(rows[place]), name) for place, name in chosen], "learn"))
    taught = [
        (keys[place], records[number].look, DAMAGES[name].reason)
        for number, (place, name) in enumerate(chosen)
        if number in records
    ]
    return Lessons(*map(np.array, zip(*taught, strict=True)))
