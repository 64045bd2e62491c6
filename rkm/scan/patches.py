"""The features of each place in a picture, and how unusual those are. `defect` needs them."""

import hashlib
from contextlib import closing
from io import BytesIO

import numpy as np
from PIL.Image import Resampling

from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.scan.backbone import Backbone
from rkm.scan.cache import FeatureCache
from rkm.scan.checks.defect import SIDE, Defect
from rkm.scan.features import cache_key, cause_of
from rkm.scan.scales import read_overview
from rkm.scan.workers import JobResult, outcomes
from rkm.utils.errors import RKMError

MAX_CACHED = 2000  # images of a set, at half a megabyte each; more would crowd out all else


def patches_of(pictures: ImageSet, backbone: Backbone, rows: np.ndarray) -> np.ndarray:
    """float16, (rows, places, channels)."""

    def work(batch: list[int]) -> list[JobResult]:
        return [_extracted(pictures, backbone, rows[batch[0]])]

    keys = [_key(pictures, backbone, row) for row in rows]
    found = dict(outcomes(keys, work, "learn parts", 1))
    return np.array(
        [np.load(BytesIO(_whole(found[at], pictures, row))) for at, row in enumerate(rows)]
    )


def heat_of(
    pictures: ImageSet, backbone: Backbone, rows: np.ndarray, keys: np.ndarray, check: Defect
) -> np.ndarray:
    """float16, (rows, places)."""

    def work(batch: list[int]) -> list[JobResult]:
        (at,), stored = batch, names[batch[0]]
        if (patches := cache.get(stored)) is None:
            if isinstance(extracted := _extracted(pictures, backbone, rows[at]), str):
                return [extracted]
            patches = extracted
            if at < MAX_CACHED:
                cache.put(stored, patches)
        return [check.heat(keys[at], np.load(BytesIO(patches))).astype("<f2").tobytes()]

    names = [_key(pictures, backbone, row) for row in rows]
    bank = hashlib.sha256(check.bank.tobytes() + check.owners.tobytes()).hexdigest()[:32]
    heat = np.empty((len(rows), len(check.usual)), np.float16)
    with closing(FeatureCache()) as cache:
        for at, outcome in outcomes([f"{name} {bank}" for name in names], work, "parts", 1):
            heat[at] = np.frombuffer(_whole(outcome, pictures, rows[at]), "<f2")
    return heat


def _key(pictures: ImageSet, backbone: Backbone, row: int) -> str:
    return cache_key(pictures.identity(row), backbone, f"patches at {SIDE}")


def _extracted(pictures: ImageSet, backbone: Backbone, row: int) -> JobResult:
    try:
        view = read_overview(pictures, row).resize((SIDE, SIDE), Resampling.BICUBIC)
    except (Unreadable, NotAnImage) as error:
        return cause_of(error)
    patches = backbone.patches(np.array(view)[None])[0]
    patches /= np.linalg.norm(patches, axis=1, keepdims=True).clip(1e-12)
    np.save(file := BytesIO(), patches.astype(np.float16))
    return file.getvalue()


def _whole(outcome: JobResult, pictures: ImageSet, row: int) -> bytes:
    if isinstance(outcome, str):
        raise RKMError(
            f"{pictures.names[row]} became unreadable during the scan ({outcome}). Scan again."
        )
    return outcome
