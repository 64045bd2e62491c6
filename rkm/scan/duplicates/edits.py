"""Recognising a copy that was shifted, sharpened, recoloured or watermarked.

Such edits change the pixels' values, and leave the edges where they were. So does a second shot
from a fixed camera, which is why a match counts only where such shots are not about.
The constants were chosen on photos of flowers, phone photos, CIFAR-10 and MNIST.
"""

from itertools import combinations_with_replacement

import numpy as np
from PIL import Image
from scipy import ndimage

from rkm.scan.duplicates import aligning
from rkm.scan.duplicates.matching import (
    GRAIN_CELLS,
    LOOSE_MIN_GRAIN,
    LUMA,
    MAX_SPOT,
    MIN_OVERLAP_PIXELS,
    SMALL_SIDE,
    grain_correlation,
    grain_moments,
)
from rkm.scan.scales import MAX_SIDE

SIDES = 24, 64, 256  # The images are aligned at each of these sides in turn.
# The edges of copies correlate above the first. Above the second, two images are a near miss.
MIN_EDGES, NEAR_EDGES = 0.8, 0.5
NEAR_MISS = 1.0  # the mismatch of such a pair
MAX_SHIFT = 0.12  # as a share of a side. Tiles that overlap by less are separate images.
# Small drawings such as digits match by chance. This share of a small image must not be flat.
MIN_TEXTURED = 0.5
# Any two horizons match, so a small image's edges must correlate this well in each direction.
MIN_DIRECTION = 0.7
# Two shots have noise of their own. It shows in the worst fifth of the cells with this variance.
NOISY_CELLS = 2.0, 0.2
# Fainter noise shows only in this share of the cells, the flattest. Those with less variance than
# this are clipped or painted over, and do not count.
FLAT_SHARE, MIN_VARIANCE = 0.2, 0.05
# There, each of two shots has this much variance of its own, and their detail correlates less than
# this. Lower and higher values, in turn, take more recoded copies for shots.
MIN_OWN_NOISE, MAX_FLAT_GRAIN = 0.5, 0.7
# One shot has at least this share of the other's noise, where an edit smooths or sharpens a copy.
MIN_NOISE_RATIO = 0.75
# A logo or a caption may cover this share of the height, at the top or the bottom.
BANNER = 0.22
# Elsewhere, a change must be translucent, or thinner than this many of 256 pixels, as letters are.
STROKE = 7


def may_match(thumbnails: np.ndarray, placement: aligning.Placement) -> bool:
    """Return whether two thumbnails share enough edges for their images to be worth decoding."""
    first, second = map(Image.fromarray, thumbnails)
    second = aligning.oriented(second, placement.orientation)
    _, correlation = aligning.refine(first, second, placement.box, SIDES[0], by_edges=True)
    return correlation >= NEAR_EDGES


def edit_mismatch(first: Image.Image, second: Image.Image, placement: aligning.Placement) -> float:
    """Return how much two RGB images differ, as a multiple of what edited copies may.

    It is below 1 for copies, NEAR_MISS for a near miss, and infinite for unrelated images.
    """
    second = aligning.oriented(second, placement.orientation)
    greys = first.convert("L"), second.convert("L")
    is_small = max(*first.size, *second.size) < SMALL_SIDE
    if is_small and min(map(_textured_share, greys)) < MIN_TEXTURED:
        return np.inf
    box = placement.box
    for side in SIDES:
        box, correlation = aligning.refine(*greys, box, side, by_edges=True)
        if correlation < NEAR_EDGES or not aligning.overlaps_enough(box):
            return np.inf
    one, other = aligning.overlap(*greys, box, MAX_SIDE)
    if min(one.shape) < MIN_OVERLAP_PIXELS:
        return np.inf
    margins = aligning.margins(box)
    if correlation <= MIN_EDGES or min(margins.max(), -margins.min()) > MAX_SHIFT:
        return NEAR_MISS
    if is_small:
        differs = _weaker_direction(one, other) < MIN_DIRECTION
    else:
        differs = _have_own_noise(one, other) or _has_other_object(first, second, box, placement)
    return NEAR_MISS if differs else (1 - correlation) / (1 - MIN_EDGES)


def _have_own_noise(one: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two aligned grey images differ in their finest detail as two shots do."""
    moments = grain_moments(one, other)
    grain = min(grain_correlation(moments, *cells) for cells in (GRAIN_CELLS, NOISY_CELLS))
    moments = moments[:, moments[:2].min(0) > MIN_VARIANCE]
    flattest = np.argsort(moments[:2].sum(0))[: int(FLAT_SHARE * moments.shape[1])]
    if grain < LOOSE_MIN_GRAIN or not len(flattest):
        return grain < LOOSE_MIN_GRAIN
    (lower, higher), shared = np.sort(moments[:2, flattest], 0), moments[2, flattest]
    return bool(
        np.median(lower - shared) > MIN_OWN_NOISE
        and np.median(shared / np.sqrt(lower * higher)) < MAX_FLAT_GRAIN
        and np.median(lower / higher) > MIN_NOISE_RATIO
    )


def _weaker_direction(one: np.ndarray, other: np.ndarray) -> float:
    """Return the lower of the correlations of the horizontal and of the vertical edges."""
    u, v = (np.array(np.gradient(aligning.edges(each))) for each in (one, other))
    uu, vv, uv = (each.sum((1, 2)) for each in (u * u, v * v, u * v))
    return float((uv / np.sqrt(uu * vv + 1e-6)).min())


def _textured_share(grey: Image.Image) -> float:
    return float((ndimage.morphological_gradient(np.asarray(grey), 3) > 0).mean())


def _has_other_object(
    first: Image.Image, second: Image.Image, box: np.ndarray, placement: aligning.Placement
) -> bool:
    """Return whether a solid patch differs in a way that no change of colours explains."""
    one, other = aligning.overlap(first, second, box, SIDES[-1])
    # A grey image cannot predict a coloured one, so the better direction counts.
    residual = min(_residual(one, other), _residual(other, one), key=np.mean)
    solid = ndimage.minimum_filter(residual > MAX_SPOT, STROKE)
    patches, count = ndimage.label(ndimage.maximum_filter(solid, STROKE))
    u, v = aligning.edges(one @ LUMA), aligning.edges(other @ LUMA)

    height, width = solid.shape
    is_inside = np.outer(_is_middle(height, BANNER), _is_middle(width, MAX_SHIFT))
    if placement.orientation & aligning.TRANSPOSED:  # Either image may be the upright one.
        is_inside = np.outer(_is_middle(height, BANNER), _is_middle(width, BANNER))
    numbers = np.intersect1d(np.arange(1, count + 1), patches[solid & is_inside])
    uu, vv, uv = (ndimage.sum_labels(each, patches, numbers) for each in (u * u, v * v, u * v))
    return bool((uv < NEAR_EDGES * np.sqrt(uu * vv)).any())


def _is_middle(length: int, margin: float) -> np.ndarray:
    return abs((np.arange(length) + 0.5) / length - 0.5) < 0.5 - margin


def _residual(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return how far each pixel of the target is from the best quadratic map of the colours."""
    channels = [*(source.reshape(-1, 3).T / 128 - 1), np.ones(source[..., 0].size, np.float32)]
    design = np.array([a * b for a, b in combinations_with_replacement(channels, 2)])
    values = target.reshape(-1, 3)
    normal = design @ design.T + np.eye(len(design))
    errors = values - design.T @ np.linalg.solve(normal, design @ values)
    return np.sqrt(np.square(errors).mean(1)).reshape(source.shape[:2])
