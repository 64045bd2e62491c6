"""The norms that the checks learn from a set.

Near black or white, a few grey levels clip a flat area and take its grain. Among near-identical
images that would pass for damage.
"""

import zlib
from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from PIL.Image import Resampling

from rkm.corruptions import CORRUPTIONS, HARMLESS
from rkm.corruptions.exposure import exposure_tolerance
from rkm.io.labels import numbered
from rkm.scan.checks import CHECKS, defect
from rkm.scan.checks.base import NONE, Check, Corrupted, Features, FitData, NotApplicable
from rkm.scan.checks.wrong_label import NO_CLASSES
from rkm.scan.features import Extractor, Job
from rkm.scan.fitted_checks import FittedChecks
from rkm.scan.patches import patches_of
from rkm.scan.scales import read_overview
from rkm.scan.scanned_set import ScannedSet

SAMPLE, SIDE = 40, 64  # images from which a fixed camera is recognised, and their size for that
SOURCES = 8  # images that get each drift


def drift_shifts(extractor: Extractor, rows: np.ndarray, features: Features) -> np.ndarray:
    """Return the changes in the features, a row for each drift, or none if the scene varies.

    `rows` are the places of the `features` among the extractor's pictures, in random order.
    """
    sizes = features.sizes[:SAMPLE]
    usual = np.flatnonzero((sizes == np.median(sizes, axis=0)).all(1))
    if len(usual) <= len(sizes) / 2:
        return NONE
    width, height = np.minimum(sizes[usual[0]], SIDE).tolist()
    overviews = (read_overview(extractor.pictures, row) for row in rows[usual].tolist())
    small = np.array([each.resize((width, height), Resampling.BOX) for each in overviews])
    if not exposure_tolerance(torch.from_numpy(small)):
        return NONE
    # From the darkest to the brightest, since what has been clipped cannot drift back.
    by_exposure = usual[small.mean((1, 2, 3)).argsort(kind="stable")]
    sources = by_exposure[np.linspace(0, len(usual) - 1, SOURCES + 2)[1:-1].round().astype(int)]
    plan = list(product(sources.tolist(), CORRUPTIONS.drifts))
    jobs = [Job(int(rows[place]), name) for place, name in plan]
    records = dict(extractor.run(jobs, "learn"))
    places = np.array([plan[number][0] for number in sorted(records)], int)
    looks = np.array([records[number].look for number in sorted(records)], float)
    return looks - features.looks[places]


# Of each kind. A lesson costs over half as much as an image, and twice as many gained little.
LESSONS, HARMLESS_LESSONS = 10, 40


def fit_checks(measured: ScannedSet, names: Sequence[str]) -> tuple[FittedChecks, dict[str, str]]:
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
        except NotApplicable as why:
            skipped[name] = str(why)
    return FittedChecks(checks, backbone.name, backbone.digest, backbone.precision), skipped


def _study(measured: ScannedSet, needs: set[str]) -> FitData:
    near, copies = measured.nearness if "neighbours" in needs else (None, None)
    pictures, backbone, rows = (
        measured.pictures,
        measured.backbone,
        measured.rows[measured.distinct],
    )
    features = measured.distinct_features()
    study = FitData(features, numbered(features.labels)[1])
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
    for name, damage in CORRUPTIONS.photos.items():
        count = HARMLESS_LESSONS if damage.reason == HARMLESS else LESSONS
        nearness = keys ^ np.uint64(zlib.crc32(name.encode()) << 32)
        chosen += [
            (int(place), name)
            for place in np.argpartition(nearness, min(count, len(keys)) - 1)[:count]
        ]
    return sorted(chosen)


def _lessons(extractor: Extractor, rows: np.ndarray, keys: np.ndarray) -> Corrupted:
    chosen = lesson_plan(keys)
    records = dict(extractor.run([Job(int(rows[place]), name) for place, name in chosen], "learn"))
    taught = [
        (keys[place], records[number].look, CORRUPTIONS.photos[name].reason)
        for number, (place, name) in enumerate(chosen)
        if number in records
    ]
    return Corrupted(*map(np.array, zip(*taught, strict=True)))
