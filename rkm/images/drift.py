"""A drift of the light by a few grey levels, which the scan learns to overlook in some sets."""

from functools import partial

import numpy as np
from numpy.random import Generator
from PIL import Image

from rkm.images.damage import HARMLESS, Damage


def _shifted(levels: int, picture: Image.Image, rng: Generator) -> Image.Image:
    return Image.fromarray((np.asarray(picture, np.int16) + levels).clip(0, 255).astype(np.uint8))


DRIFTS = {
    f"drift{levels:+}": Damage(partial(_shifted, levels), HARMLESS, fine=False)
    for levels in (-12, -8, -5, -2, 2, 5, 8, 12)
}
