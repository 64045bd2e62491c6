"""The classes of a model's training images, from each of which it can draw."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rkm.io.labels import numbered
from rkm.utils.errors import RKMError, setting
from rkm.utils.progress import first_few

MIN_IMAGES = 10  # Samples from a smaller class would only be blends of its few images.


class Classes(NamedTuple):
    names: list[str]  # sorted
    numbers: Tensor  # for each image that counts, the place of its class among the names, or -1

    @classmethod
    def of(cls, labels: Sequence[str]) -> Self | None:
        """Keep the classes that have enough images. The result is None unless labels differ."""
        names, numbers = numbered(labels)
        is_kept = (np.bincount(numbers) >= MIN_IMAGES) & (names != "")
        if len(names) < 2 or not is_kept.any():
            return None
        places = np.where(is_kept, is_kept.cumsum() - 1, -1)
        return cls(names[is_kept].tolist(), torch.from_numpy(places[numbers]).int())


def members(classes: Classes | None, label: object) -> np.ndarray:
    """Return the mask of a class's images. Letter case matters only if it tells classes apart."""
    given = setting("label", label)
    if not classes:
        raise RKMError(
            f"{given} is no class of this model, which has none. Fit one on images that lie in a "
            f"folder for each class, with {MIN_IMAGES} good ones or more."
        )
    typed = str(label).strip().replace("\\", "/").strip("/")
    alike = [name for name in classes.names if name.casefold() == typed.casefold()]
    found = [str(label)] if str(label) in classes.names else alike
    if len(found) != 1:
        raise RKMError(
            f"{given} names none of the model's classes with {MIN_IMAGES} good images or more. "
            f"Give one of {first_few(alike or classes.names, 20)}."
        )
    return classes.numbers.numpy() == classes.names.index(found[0])
