"""Corrupting a share of a set of images, and noting which, as ground truth for an experiment.

Images are uint8 of shape (N, H, W, C). A kind of contamination is the name of a corruption in
`CORRUPTIONS.arrays` or in the user's `plugins/corruptions/`, or one of the three names below.
`params` holds the keyword arguments of the user's own corruptions. `strength` scales the damage
to each image, and is 1 for a kind as it is defined.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from rkm.utils import plugins
from rkm.utils.errors import RKMError

FOREIGN = "foreign"  # The image is replaced by one from another set.
MIXED = "mixed"  # All built-in corruptions are used. A plug-in is not, so it changes no result.
SHAPES = "shapes"  # `mix` draws the outliers from the data set's own pool.

Params = Mapping[str, Any] | None
Corrupter = Callable[[np.ndarray, Generator], np.ndarray]  # from uint8 images to uint8 images


class Planted(NamedTuple):
    """A contaminated set, with all that is needed to do the same to its full-size originals."""

    images: np.ndarray
    mask: np.ndarray  # whether each image was corrupted or replaced
    kinds: np.ndarray  # the kind for each image, or an empty string for a clean one
    donors: np.ndarray  # for each foreign image, its row in the other set
    corrupters: dict[str, Corrupter]  # by kind, with their parameters bound
    strength: float


def corrupt(
    images: np.ndarray, kind: str, rng: Generator, params: Params = None, strength: float = 1
) -> np.ndarray:
    """Return a copy of the images in which every one is corrupted."""
    return _corrupters([kind], params, strength)[kind](images, rng)


def contaminate(
    images: np.ndarray,
    kind: str,
    fraction: float,
    rng: Generator,
    foreign: np.ndarray | None = None,
    params: Params = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Call `plant`, and return only its images and its mask."""
    planted = plant(images, kind, fraction, rng, foreign, params)
    return planted.images, planted.mask


def plant(
    images: np.ndarray,
    kind: str,
    fraction: float,
    rng: Generator,
    foreign: np.ndarray | None = None,
    params: Params = None,
    strength: float = 1,
) -> Planted:
    """Corrupt a random `fraction` of the images, in a copy.

    Kinds that are joined by `+` share those images evenly, with one kind to an image.
    """
    kinds = list(_built_in()) if kind == MIXED else kind.split("+")
    corrupters = _corrupters([name for name in kinds if name != FOREIGN], params, strength)
    rank = rng.permutation(len(images))
    mask = rank < round(fraction * len(images))
    dirty = images.copy()
    kind_of_row = np.full(len(images), "", object)
    donors = np.zeros_like(rank)
    for index, name in enumerate(kinds):
        rows = np.flatnonzero(mask & (rank % len(kinds) == index))
        kind_of_row[rows] = name
        if name != FOREIGN:
            dirty[rows] = corrupters[name](images[rows], rng)
        elif foreign is not None and len(foreign) >= len(rows):
            donors[rows] = rng.permutation(len(foreign))[: len(rows)]
            dirty[rows] = overlaid(images[rows], foreign[donors[rows]], strength)
        else:
            raise RKMError(
                f"The contamination needs {len(rows)} foreign images. Give at least as many, "
                "or lower the fraction."
            )
    return Planted(dirty, mask, kind_of_row, donors, corrupters, strength)


def mix(
    clean: np.ndarray,
    outliers: np.ndarray,
    size: int,
    fraction: float,
    rng: Generator,
    strength: float = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `size` shuffled images, a `fraction` of them outliers, and the mask of those.

    No row of either array is taken twice. Below a strength of 1, each outlier is laid over one of
    the clean images that were taken, so that the others stay held out.
    """
    mask = rng.permutation(size) < round(fraction * size)
    images = np.empty((size, *clean.shape[1:]), clean.dtype)
    for rows, pool, name, change in (
        (~mask, clean, "clean images", "raise"),
        (mask, outliers, "outliers", "lower"),
    ):
        count = rows.sum()
        if count > len(pool):
            raise RKMError(
                f"{size} images with a fraction {fraction:g} of outliers need {count} {name}, "
                f"but the set has {len(pool)}. Lower the size, or {change} the fraction."
            )
        images[rows] = pool[rng.permutation(len(pool))[:count]]
    if strength < 1 and not mask.all():
        beneath = rng.choice(images[~mask], mask.sum())
        images[mask] = overlaid(beneath, images[mask], strength)
    return images, mask


def overlaid(images: np.ndarray, others: np.ndarray, strength: float) -> np.ndarray:
    """Lay other images over these, with an opacity of `strength`. From 1 on they replace them."""
    if strength >= 1:
        return others
    return ((1 - strength) * images + strength * others).round().astype(np.uint8)


def _built_in() -> Mapping[str, Callable[..., np.ndarray]]:
    # The corruptions need SciPy, for which a stage that only reads the names above need not wait.
    from rkm.corruptions import CORRUPTIONS

    return CORRUPTIONS.arrays


def _corrupters(kinds: Sequence[str], params: Params, strength: float) -> dict[str, Corrupter]:
    own = {kind: plugins.load("corruptions", kind) for kind in kinds if kind not in _built_in()}
    own = plugins.with_params(own, params or {}, "contaminate.kind_params")
    corrupters = {}
    for kind in kinds:
        if kind in own:  # Nothing is known of a user's corruption, so its change is scaled.
            corrupters[kind] = _on_bytes(kind, own[kind], strength)
        else:
            corrupters[kind] = _on_bytes(kind, partial(_built_in()[kind], strength=strength), 1)
    return corrupters


def _on_bytes(kind: str, corruption: Callable[..., np.ndarray], factor: float) -> Corrupter:
    """Adapt a corruption of floats in [0, 1] to uint8, with its change multiplied by `factor`.

    Its result is checked and clipped.
    """

    def corrupter(images: np.ndarray, rng: Generator) -> np.ndarray:
        corrupted = corruption(images / 255, rng)
        if np.shape(corrupted) != images.shape or np.isnan(corrupted).any():
            raise RKMError(
                f"The kind {kind} must return numbers in the shape given, {images.shape}."
            )
        if factor != 1:
            corrupted = factor * corrupted + (1 - factor) * (images / 255)
        return (corrupted.clip(0, 1) * 255).round().astype(np.uint8)

    return corrupter
