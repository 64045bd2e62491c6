"""Finding where one image lies in another, if it is a resized, cropped or mirrored copy of it.

A box is (left, top, right, bottom), in units in which the first image's sides run from 0 to 1.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.Image import Resampling
from scipy import fft, ndimage

THUMBNAIL_SIDE = 32  # One thumbnail is kept of each image, so more pixels cost memory.
VIEW_SIDE = 12  # Each crop of a thumbnail is averaged down to this size before it is compared.
# The coarse search crops these shares from each side. Its time grows as the fourth power of their
# number, and the refinement closes the gaps between them.
MARGINS = (0, 0.05, 0.11, 0.18, 0.26)
SKETCH_SIDE = 8  # A sketch has this many cosine terms along each side.
MAX_STEPS = 4  # The refinement takes this many steps at most,
SETTLED_PIXELS = 0.05  # and stops earlier once no edge of the box moves further than this.
MIN_OVERLAP = 0.3  # Two copies share at least this much of each side of the first image.


class Placement(NamedTuple):
    """Where a second image lies in a first. The box may reach past the first image's edges."""

    box: np.ndarray
    mirrored: bool  # whether the second image must be mirrored to fit


def thumbnail(image: Image.Image) -> np.ndarray:
    """Return a small square version of the image in grey, as uint8."""
    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    return np.asarray(image.convert("L").resize(size, Resampling.BICUBIC))


def sketches(thumbnails: np.ndarray) -> np.ndarray:
    """Return a short unit vector of each thumbnail's coarse shapes. Mirroring leaves it alone."""
    cosines = fft.dct(np.eye(THUMBNAIL_SIDE, dtype=np.float32), norm="ortho", axis=0)[:SKETCH_SIDE]
    orders = np.arange(SKETCH_SIDE, dtype=np.float32)
    terms = cosines @ thumbnails @ cosines.T * np.hypot(orders[:, None], orders) ** 0.5
    # Mirroring changes the sign of the odd horizontal terms, and nothing else.
    terms[..., 1::2] = abs(terms[..., 1::2])
    rows = terms.reshape(len(terms), SKETCH_SIDE**2)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-3)


def search(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Place each of the `second` thumbnails roughly in the `first` one of the same row.

    Either may be a crop of the other. Returns each pair's best correlation, the box that gives it,
    and whether the second is mirrored.
    """
    first, second = _high_pass(first), _high_pass(second)
    table = np.stack([_correlations(first, second), _correlations(second, first)], 1)
    flat = table.reshape(len(table), -1)
    swapped, mirrored, down, across = np.unravel_index(flat.argmax(1), table.shape[1:])
    spans = _spans()
    low, high = np.stack([spans[across], spans[down]], 2).transpose(1, 0, 2)
    # Where the first is the crop, its box in the second is turned into the second's box in it.
    turned = (swapped & mirrored).astype(bool)
    low[turned, 0], high[turned, 0] = 1 - high[turned, 0], 1 - low[turned, 0]
    inverse = np.hstack([-low, 1 - low]) / np.tile(high - low, 2)
    boxes = np.where(swapped[:, None], inverse, np.hstack([low, high]))
    return flat.max(1), boxes, mirrored.astype(bool)


def refine(
    first: Image.Image, second: Image.Image, box: np.ndarray, side: int
) -> tuple[np.ndarray, float]:
    """Improve the box of two grey images by Gauss-Newton steps (Lucas & Kanade 1981).

    They are compared at `side` pixels at most. Returns the new box and their correlation in it.
    """
    for _ in range(MAX_STEPS):
        one, other = (_standardise(plane) for plane in overlap(first, second, box, side))
        down, across = np.gradient((one + other) / 2)
        y, x = np.ix_(*((np.arange(length) + 0.5) / length for length in one.shape))
        edges = [across * (1 - x), down * (1 - y), across * x, down * y]
        # A quadratic tone curve is fitted too, so that a change of brightness moves no edge.
        tones = [one**2, one, np.ones_like(one)]
        design = np.array([*edges, *tones], np.float32).reshape(7, -1)
        normal = design @ design.T + 1e-3 * np.eye(7)
        move = np.linalg.solve(normal, design @ other.ravel())[:4].clip(-2, 2)
        inside = box.clip(0, 1)
        box = box + move * np.tile((inside[2:] - inside[:2]) / one.shape[::-1], 2)
        if abs(move).max() < SETTLED_PIXELS:
            break
    return box, float((one * other).mean())


def overlap(
    first: Image.Image, second: Image.Image, box: np.ndarray, max_side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the part that both images show, from each, as floats of one size.

    That size is the smaller of the two parts', up to `max_side` pixels a side.
    """
    in_first = box.clip(0, 1)
    in_second = ((in_first - np.tile(box[:2], 2)) / np.tile(box[2:] - box[:2], 2)).clip(0, 1)
    first_box = in_first * np.tile(first.size, 2)
    second_box = in_second * np.tile(second.size, 2)
    smaller = np.minimum(first_box[2:] - first_box[:2], second_box[2:] - second_box[:2])
    size = smaller.round().clip(4, max_side).astype(int).tolist()
    one = first.resize(size, Resampling.LANCZOS, first_box.tolist())
    other = second.resize(size, Resampling.LANCZOS, second_box.tolist())
    return np.asarray(one, np.float32), np.asarray(other, np.float32)


def overlaps_enough(box: np.ndarray) -> bool:
    """Return whether the box covers at least MIN_OVERLAP of each side of the first image."""
    return bool((box[2:].clip(max=1) - box[:2].clip(0)).min() >= MIN_OVERLAP)


def margins(box: np.ndarray) -> np.ndarray:
    """Return how far each edge of the box lies inside the first image. Outside is negative."""
    return (box - (0, 0, 1, 1)) * (1, 1, -1, -1)


def _high_pass(thumbnails: np.ndarray) -> np.ndarray:
    return thumbnails - ndimage.uniform_filter(thumbnails.astype(np.float32), (1, 9, 9))


def _standardise(plane: np.ndarray) -> np.ndarray:
    return (plane - plane.mean()) / (plane.std() + 1e-3)


@cache
def _spans() -> np.ndarray:
    """Return the start and end of each crop of one side. The first is the whole side."""
    return np.array([(low, 1 - high) for low in MARGINS for high in MARGINS])


@cache
def _views() -> np.ndarray:
    """Return for each span a (VIEW_SIDE, THUMBNAIL_SIDE) matrix that crops and shrinks a side."""
    low, high = _spans().T[..., None, None] * THUMBNAIL_SIDE
    step = (high - low) / VIEW_SIDE
    centres = low + step * (np.arange(VIEW_SIDE)[:, None] + 0.5)
    weights = np.exp(-np.square((np.arange(THUMBNAIL_SIDE) + 0.5 - centres) / (0.9 * step)))
    return (weights / weights.sum(2, keepdims=True)).astype(np.float32)


def _correlations(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Correlate `part` with every crop of `whole`, giving (pair, mirrored, span down, span across).

    A crop of the thumbnail A is Vᵢ A Vⱼᵀ for two of the views. Its norm and its product with the
    part both factorise, so no crop is ever formed.
    """
    views = _views()
    count, n_spans = len(whole), len(views)
    target = views[0] @ part @ views[0].T
    target /= np.linalg.norm(target, axis=(1, 2), keepdims=True) + 1e-3
    rows = views @ whole[:, None]
    columns = np.stack([target, target[..., ::-1]], 1)[:, :, None] @ views
    flat_rows = rows.reshape(count, 1, n_spans, -1)
    flat_columns = columns.reshape(count, 2, n_spans, -1)
    products = flat_rows @ flat_columns.swapaxes(2, 3)

    view_grams = (views.swapaxes(1, 2) @ views).reshape(n_spans, -1)
    row_grams = np.ascontiguousarray(rows.swapaxes(2, 3)) @ rows
    squared_norms = row_grams.reshape(-1, THUMBNAIL_SIDE**2) @ view_grams.T
    return products / np.sqrt(squared_norms.clip(1e-3)).reshape(count, 1, n_spans, -1)
