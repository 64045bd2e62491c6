"""Measuring and imitating the drift of the light under a fixed camera.

Such images are so alike that a few grey levels can be the largest difference between them, and yet
that must not make one an outlier. So a detector is fitted to copies whose exposure varies at
random, over a wider range than that of the set itself.
"""

import math

import numpy as np
import torch
from torch import Tensor

MAX_SAMPLE = 500  # The drift is estimated from this many images at most.
# The length of a vector of two standard normal numbers exceeds this once in a hundred times.
MAX_BIAS_BY_CHANCE = 3.0

# The remaining constants are in grey levels, out of 255.
# Apart from the exposure, most pixels of a fixed scene lie this near to the median image.
MAX_SPREAD = 12
# An offset in this range counts as drift. An image that is further off may be badly exposed.
MIN_DRIFT, MAX_DRIFT = 3, 16
MARGIN = 5  # This much is tolerated beyond the drift that the set shows.


def exposure_tolerance(images: Tensor) -> float:
    """Return the change of exposure, in grey levels, that is normal among these images.

    They are uint8 of shape (N, H, W, C). The result is 0 unless they come from a fixed camera.
    """
    pixels = images[:: math.ceil(len(images) / MAX_SAMPLE)].flatten(1)
    median = pixels.median(0).values
    differences = pixels.float() - median
    # A black or white background, such as that of digits, is constant without any fixed camera.
    unclipped = (median > 0) & (median < 255)
    if unclipped.float().mean() > 0.05:
        offsets, spreads = _offsets(differences[:, unclipped], 0.5)
        if spreads.median() <= MAX_SPREAD / 2:
            return _tolerance(offsets)
    # Such a background shows a camera only if, in some images, all of it leaves black or white.
    offsets, spreads = _offsets(differences, 0.7)
    drifted = (spreads <= offsets / 2) & (offsets >= MIN_DRIFT) & (offsets <= MAX_DRIFT)
    if spreads.median() <= MAX_SPREAD and drifted.float().mean() > 0.02:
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
        follows[members] = np.linalg.norm(bias) > MAX_BIAS_BY_CHANCE
    return follows


def _offsets(differences: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Return the size of each row's median, and how far from it `share` of the row lies."""
    offsets = differences.median(1).values
    distances = (differences - offsets[:, None]).abs()
    spreads = distances.kthvalue(round(share * distances.shape[1]), 1).values
    return offsets.abs(), spreads


def _tolerance(offsets: Tensor) -> float:
    """Return the largest usual offset plus a margin, leaving out badly exposed images."""
    usual = offsets[offsets <= max(MAX_DRIFT, 4 * offsets.median().item())]
    return MARGIN + usual.quantile(0.98).item()
