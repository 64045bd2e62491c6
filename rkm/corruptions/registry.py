"""The type of a corruption, and the registry that lists every one by family and name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator
from PIL import Image

Pixels = TypeVar("Pixels", np.ndarray, Image.Image)

HARMLESS = ""  # This is the reason of a change that must not count as damage.


@dataclass(frozen=True)
class Corruption(Generic[Pixels]):
    """One way to damage an image. Call it with the pixels and a random generator.

    `apply` leaves its input as it is, and returns pixels of the same shape.
    `reason` says in a few words what is wrong with the result. The scan's table shows it.
    `fine` is true if the damage lies in single pixels, so that shrinking a large image hides it.
    The corruptions of arrays also take the option `strength`.
    """

    apply: Callable[..., Pixels]
    reason: str
    fine: bool = False

    def __call__(self, pixels: Pixels, rng: Generator, **options: float) -> Pixels:
        return self.apply(pixels, rng, **options)


class Registry(NamedTuple):
    """Each family of corruptions, by name and in the order of their definition.

    A name such as "noise" recurs between families, at the strength that suits each one's use.
    Published figures and cached features depend on the names, on their order, and on the exact
    output for a seed. So add a new corruption instead of changing one.
    """

    # The pipeline contaminates a data set with these. They take floats of shape (N, H, W, C).
    arrays: dict[str, Corruption[np.ndarray]]
    # The scan learns from these what damage looks like. They take one RGB image of any size.
    photos: dict[str, Corruption[Image.Image]]
    # The scan learns to overlook these changes of exposure. They take one RGB image too.
    drifts: dict[str, Corruption[Image.Image]]
    # The repairer learns to undo these. They take one uint8 crop of shape (H, W, C).
    crops: dict[str, Corruption[np.ndarray]]


CORRUPTIONS = Registry(arrays={}, photos={}, drifts={}, crops={})


def register(
    family: dict[str, Corruption[Pixels]], reason: str, fine: bool = False
) -> Callable[[Callable[[Pixels, Generator], Pixels]], Corruption[Pixels]]:
    """Return a decorator that adds a function to a family, under the function's name."""

    def add(apply: Callable[[Pixels, Generator], Pixels]) -> Corruption[Pixels]:
        family[apply.__name__] = Corruption(apply, reason, fine)
        return family[apply.__name__]

    return add
