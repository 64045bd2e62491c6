"""Cutting a set of images to the size that a parameter asks for."""

import numpy as np

from rkm.utils.errors import RKMError


def first(images: np.ndarray, size: int | None, key: str) -> np.ndarray:
    if (size or 0) > len(images):
        raise RKMError(
            f"{key}={size} is more than the data set has. Set it to {len(images)} or less."
        )
    return images[:size]
