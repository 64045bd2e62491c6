"""The drift of the light under a fixed camera, which must not make an image an outlier.

Such images are so alike that a few grey levels can be the largest difference between them. So the
detector is fitted to copies whose exposure varies at random, over more than the set's own range.
"""

from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor

from rkm.corruptions.photos import HARMLESS, Corruption

SAMPLE = 500  # images from which the drift is estimated
BY_CHANCE = 3.0  # the norm that two standard normal numbers pass once in a hundred times
# The rest are in grey levels, out of 255.
STILL = 12  # exposure aside, most pixels of a fixed scene lie this near the median image
MIN_DRIFT, MAX_DRIFT = 3, 16  # "a few levels"; an image further off may be badly exposed
MARGIN = 5  # tolerated beyond the drift that the set shows


def exposure_tolerance(images: Tensor) -> float:
    """Return the change of exposure, in grey levels, that means nothing in uint8 (N, H, W, C).

    It is 0 unless the images come from a fixed camera.
    """
    pixels = images[:: -(-len(images) // SAMPLE)].flatten(1)
    median = pixels.median(0).values
    differences = pixels.float() - median
    # A clipped background, such as that of digits, is still without any camera.
    unclipped = (median > 0) & (median < 255)
    if unclipped.float().mean() > 0.05:
        offsets, spreads = _offsets(differences[:, unclipped], 0.5)
        if spreads.median() <= STILL / 2:
            return _tolerance(offsets)
    # It shows a camera only if it leaves black or white as a whole in some of the images.
    offsets, spreads = _offsets(differences, 0.7)
    drifted = (spreads <= offsets / 2) & (offsets >= MIN_DRIFT) & (offsets <= MAX_DRIFT)
    if spreads.median() <= STILL and drifted.float().mean() > 0.02:
        return _tolerance(offsets)
    return 0.0


def vary_exposure(images: Tensor, tolerance: float, seed: int) -> tuple[Tensor, np.ndarray]:
    """Give each uint8 image a random offset and gain, which move mid-grey by `tolerance` at most.

    Returns the new images, and each one's offset and gain as (N, 2), in grey levels at mid-grey.
    """
    changes = np.random.default_rng(seed).uniform(-tolerance / 2, tolerance / 2, (len(images), 2))
    varied = torch.empty_like(images)
    for row, (offset, gain) in enumerate(changes.tolist()):
        varied[row] = (images[row] * (1 + gain / 128) + offset).round().clamp(0, 255)
    return varied, changes


def follows_exposure(labels: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Return, for each image, whether its cluster was formed by the random `changes`.

    Clipping can part the brightest or darkest copies from the others. A cluster of defects, by
    contrast, has its fair share of each change, since those were drawn blindly.
    """
    standardised = (changes - changes.mean(0)) / changes.std(0)
    follows = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = labels == label
        bias = standardised[members].sum(0) / np.sqrt(members.sum())
        follows[members] = np.linalg.norm(bias) > BY_CHANCE
    return follows


def _offsets(differences: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Return the size of each row's median, and how far from it `share` of the row lies."""
    offsets = differences.median(1).values
    distances = (differences - offsets[:, None]).abs()
    spreads = distances.kthvalue(round(share * distances.shape[1]), 1).values
    return offsets.abs(), spreads


def _tolerance(offsets: Tensor) -> float:
    usual = offsets[offsets <= max(MAX_DRIFT, 4 * offsets.median().item())]
    return MARGIN + usual.quantile(0.98).item()


def _shifted(levels: int, picture: Image.Image, rng: Generator) -> Image.Image:
    return Image.fromarray((np.asarray(picture, np.int16) + levels).clip(0, 255).astype(np.uint8))


DRIFTS = {
    f"drift{levels:+}": Corruption(partial(_shifted, levels), HARMLESS, fine=False)
    for levels in (-12, -8, -5, -2, 2, 5, 8, 12)
}
