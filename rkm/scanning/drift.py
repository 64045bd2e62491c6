"""What a drift of the light does to the texture features of a fixed camera's images.

Near black or white, a few grey levels clip a flat area and take its grain. Among near-identical
images that would pass for damage.
"""

from itertools import product

import numpy as np
import torch
from PIL.Image import Resampling

from rkm.detection.checks.base import NONE, Features
from rkm.detection.exposure import exposure_tolerance
from rkm.images.drift import DRIFTS
from rkm.scanning.extracting import Extractor, Job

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
    overviews = (extractor.pictures.overview(row) for row in rows[usual].tolist())
    small = np.array([each.resize((width, height), Resampling.BOX) for each in overviews])
    if not exposure_tolerance(torch.from_numpy(small)):
        return NONE
    # From the darkest to the brightest, since what has been clipped cannot drift back.
    by_exposure = usual[small.mean((1, 2, 3)).argsort(kind="stable")]
    sources = by_exposure[np.linspace(0, len(usual) - 1, SOURCES + 2)[1:-1].round().astype(int)]
    plan = list(product(sources.tolist(), DRIFTS))
    jobs = [Job(int(rows[place]), name) for place, name in plan]
    records = dict(extractor.run(jobs, "learn"))
    places = np.array([plan[number][0] for number in sorted(records)], int)
    looks = np.array([records[number].look for number in sorted(records)], float)
    return looks - features.looks[places]
