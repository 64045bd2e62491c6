"""Spoil a share of a set of uint8 images, and say which."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rkm.corruptions import CORRUPTIONS
from rkm.utils import plugins
from rkm.utils.errors import RKMError

FOREIGN = "foreign"  # replaced by an image of another set
MIXED = "mixed"  # all of CORRUPTIONS.arrays, and no plug-in, so that adding one changes no result
SHAPES = "shapes"  # drawn from the set's own pool of outliers, by `mix`


def corrupt(images: np.ndarray, kind: str, rng: Generator) -> np.ndarray:
    """Spoil every image, clipping to the valid range."""
    spoiled = (CORRUPTIONS.arrays.get(kind) or plugins.load("kinds", kind))(images / 255, rng)
    if np.shape(spoiled) != images.shape or np.isnan(spoiled).any():
        raise RKMError(f"The kind {kind} must return numbers in the shape given, {images.shape}.")
    return (spoiled.clip(0, 1) * 255).round().astype(np.uint8)


class Planted(NamedTuple):
    images: np.ndarray
    mask: np.ndarray
    kinds: np.ndarray  # of each image; empty for a clean one
    donors: np.ndarray  # for each foreign image, its row in the other set


def contaminate(
    images: np.ndarray,
    kind: str,
    fraction: float,
    rng: Generator,
    foreign: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """A copy of the images with a random `fraction` of them spoiled, and the mask of those."""
    return plant(images, kind, fraction, rng, foreign)[:2]


def plant(
    images: np.ndarray,
    kind: str,
    fraction: float,
    rng: Generator,
    foreign: np.ndarray | None = None,
) -> Planted:
    """Kinds joined by `+` share the spoiled images evenly, one kind to an image."""
    kinds = list(CORRUPTIONS.arrays) if kind == MIXED else kind.split("+")
    rank = rng.permutation(len(images))
    mask = rank < round(fraction * len(images))
    dirty, given, donors = images.copy(), np.full(len(images), "", object), np.zeros_like(rank)
    for index, name in enumerate(kinds):
        rows = np.flatnonzero(mask & (rank % len(kinds) == index))
        given[rows] = name
        if name != FOREIGN:
            dirty[rows] = corrupt(images[rows], name, rng)
        elif foreign is not None and len(foreign) >= len(rows):
            donors[rows] = rng.permutation(len(foreign))[: len(rows)]
            dirty[rows] = foreign[donors[rows]]
        else:
            raise RKMError(
                f"The contamination needs {len(rows)} foreign images. Give at least as many, "
                "or lower the fraction."
            )
    return Planted(dirty, mask, given, donors)


def mix(
    clean: np.ndarray, outliers: np.ndarray, size: int, fraction: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`size` shuffled images, a `fraction` of them outliers, and the mask of those.

    No row of either array is taken twice.
    """
    mask = rng.permutation(size) < round(fraction * size)
    images = np.empty((size, *clean.shape[1:]), clean.dtype)
    for rows, pool, name, change in (
        (~mask, clean, "clean images", "raise"),
        (mask, outliers, "outliers", "lower"),
    ):
        if (count := rows.sum()) > len(pool):
            raise RKMError(
                f"{size} images with a fraction {fraction:g} of outliers need {count} {name}, "
                f"but the set has {len(pool)}. Lower the size, or {change} the fraction."
            )
        images[rows] = pool[rng.permutation(len(pool))[:count]]
    return images, mask
