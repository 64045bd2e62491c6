"""Whether a set may be shown mirrored in training, which doubles it if left and right are alike."""

import torch
from torch import Tensor

from rkm.genrkm.detail.codes import thumbnails_of

MAX_IMAGES, SIDE = 1000, 16  # The test is given this many images, at this size.
# By chance, half of the images fit their set better as they are than mirrored. A set may pass that
# share by this many standard errors.
MAX_ERRORS = 3


def is_symmetric(images: Tensor) -> bool:
    """Return whether an image's mirror image is as near to the other images as it is itself.

    This is a sign test on the distances to the nearest other image. Digits fail it, and so do
    shoes that all point one way. `images` are uint8, all different, and in a random order.
    """
    thumbnails = thumbnails_of(images, SIDE)
    rows = thumbnails.flatten(1)
    plain, mirrored = (
        torch.cdist(queries, rows).fill_diagonal_(torch.inf).amin(1)
        for queries in (rows, thumbnails.flip(3).flatten(1))
    )
    return (mirrored - plain).sign().sum().item() < MAX_ERRORS * len(rows) ** 0.5
