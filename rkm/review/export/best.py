"""Picking a few images of a clean set that are of high quality and varied, class by class.

Images are picked one by one, each for its merit less its likeness to those picked before. This is
maximal marginal relevance (Carbonell & Goldstein 1998).
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from rkm.numerics.groups import members_of
from rkm.numerics.neighbours import blocks
from rkm.numerics.robust import best_of
from rkm.review.export.similarity import Similarity, lack_of_embeddings, rarest_classes
from rkm.review.reviewed_set import ReviewedSet
from rkm.scan.table import Table
from rkm.utils.errors import RKMError, parameter
from rkm.utils.parameters import COUNT

# An image loses this much merit for each cause to pick it only after all others.
LAST_RESORT = 1000


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, in points of `quality`. Phone photos, flowers and retinas chose them."""

    # An image loses this much times its highest cosine with a picked one. More gives more variety,
    # and less quality.
    likeness: float = 100
    # Images in the worse half by the scan's score lose up to this much. Without it, the search for
    # variety would favour the odd images that were nearly flagged.
    high_score: float = 20
    # An unrated image among rated ones is a small one, and counts as this quantile of theirs.
    unrated_quantile: float = 0.25
    # A larger class is halved until its parts have no more images. The time grows with this size.
    max_part: int = 2000


SETTINGS = Settings()


def best_images(
    reviewed: ReviewedSet,
    names: Sequence[str],
    classes: Sequence[Sequence[str]],
    count: int,
    backbone: str | None = None,
) -> list[str]:
    """Return `count` of the named images in their given order, or all if there are no more.

    `classes` has each image's class, or those of its objects, or none. An image with several
    counts for the rarest. `backbone` is the scan's.
    """
    COUNT.check("best", count)
    if count >= len(names):
        return list(names)
    images = Similarity(reviewed, names)
    order = images.places.argsort()
    places = images.places[order]
    embeddings = images.embeddings(places, backbone)
    is_uncached = ~np.asarray(embeddings.any(axis=1))
    if is_uncached.any():
        _tell_of_uncached(is_uncached, backbone)

    merits = _merits(reviewed.table, images, places) - LAST_RESORT * is_uncached
    is_repeat = best_of(images.groups[places], [-merits]) != np.arange(len(places))
    merits -= LAST_RESORT * is_repeat
    strata = members_of(np.unique(rarest_classes(classes), return_inverse=True)[1][order])
    picked = order[_pick_from_parts(strata, embeddings, merits, count)]
    return [names[index] for index in np.sort(picked)]


def _tell_of_uncached(is_uncached: np.ndarray, backbone: str | None) -> None:
    lack, remedy = lack_of_embeddings(int(is_uncached.sum()), backbone)
    if is_uncached.mean() > 0.5:
        raise RKMError(f"{lack}, and {parameter('best')} needs them for variety. {remedy}")
    warnings.warn(f"{lack}, so those images were picked last. {remedy}", stacklevel=5)


def _merits(table: Table, images: Similarity, places: np.ndarray) -> np.ndarray:
    """Return how good each of these images is on its own, in points of `quality`."""
    quality = images.column(table.quality, np.nan)[places]
    rated = quality[np.isfinite(quality)]
    unrated = np.quantile(rated, SETTINGS.unrated_quantile) if len(rated) else 0
    merits = np.where(np.isfinite(quality), quality, unrated)
    if "score" in table.scores:
        # Ranks serve any table, since `rkm outliers` scores on another scale than a scan.
        scores = images.column(table.scores["score"], np.nan)[places]
        ranks = rankdata(np.nan_to_num(scores, nan=np.inf)) / len(places)
        merits -= SETTINGS.high_score * (2 * ranks - 1).clip(0)
    return merits - LAST_RESORT * images.column(table.flagged, False)[places]


def _pick_from_parts(
    parts: list[np.ndarray], embeddings: np.ndarray, merits: np.ndarray, count: int
) -> np.ndarray:
    """Pick `count` rows, from each part in proportion to its size, by the largest remainders."""
    sizes = np.array([len(part) for part in parts])
    quotas, remainders = np.divmod(count * sizes, sizes.sum())
    tops = np.array([merits[part].max() for part in parts])
    quotas[np.lexsort([-tops, -remainders])[: count - quotas.sum()]] += 1
    pairs = zip(parts, quotas.tolist(), strict=True)
    return np.concatenate(
        [_pick(part, embeddings, merits, quota) for part, quota in pairs if quota]
    )


def _pick(rows: np.ndarray, embeddings: np.ndarray, merits: np.ndarray, count: int) -> np.ndarray:
    """Pick `count` of these rows."""
    # A last resort must not be picked only because its part of a large class has nothing else.
    rows = rows[merits[rows] > np.sort(merits[rows])[-count] - LAST_RESORT / 2]
    if count == 1:
        return rows[[merits[rows].argmax()]]
    if len(rows) > SETTINGS.max_part:
        return _pick_from_parts(_halves(rows, embeddings), embeddings, merits, count)
    # Without their mean, images that are alike by nature differ as much as photos do.
    vectors = embeddings[rows].astype(np.float32)
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    own, likeness = merits[rows], np.zeros(len(rows))
    picked = []
    for _ in range(count):
        best = (own - SETTINGS.likeness * likeness).argmax()
        picked.append(best)
        own[best] = -np.inf
        likeness = np.maximum(likeness, vectors @ vectors[best])
    return rows[picked]


def _halves(rows: np.ndarray, embeddings: np.ndarray) -> list[np.ndarray]:
    """Divide the rows across their first principal axis, so that similar images stay together."""
    sample = embeddings[rows[:: len(rows) // SETTINGS.max_part]].astype(np.float32)
    axis = np.linalg.eigh(np.cov(sample, rowvar=False))[1][:, -1].astype(np.float32)
    along = np.concatenate([embeddings[rows[block]] @ axis for block in blocks(len(rows))])
    return [np.sort(half) for half in np.array_split(rows[along.argsort(kind="stable")], 2)]
