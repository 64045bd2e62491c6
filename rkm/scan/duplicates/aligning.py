"""Finding where one image lies in another, if it is a resized, cropped, shifted or turned copy.

A box is (left, top, right, bottom), in units in which the first image's sides run from 0 to 1.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.Image import Resampling, Transpose
from scipy import fft, ndimage

THUMBNAIL_SIDE = 32  # One thumbnail is kept of each image, so more pixels cost memory.
VIEW_SIDE = 12  # Each crop of a thumbnail is averaged down to this size before it is compared.
# The coarse search crops these shares from each side. Its time grows as the fourth power of their
# number, and the refinement closes the gaps between them.
MARGINS = (0, 0.05, 0.11, 0.18, 0.26)
# These two spans are sought in the other image. The middle is still in it after a shift.
WHOLE, MIDDLE = 0, 2 * len(MARGINS) + 2
# A shift, a turn or a flip must correlate this much better, since plain images fit in many ways.
HANDICAP = 0.02
SKETCH_SIDE = 8  # A sketch has this many cosine terms along each side.
MAX_STEPS = 4  # The refinement takes this many steps at most,
SETTLED_PIXELS = 0.05  # and stops earlier once no edge of the box moves further than this.
# Edges are measured in a window of this many pixels. They fade below this many grey levels.
EDGE_WINDOW, FAINT_EDGE = 7, 4.0
RIM = 12  # One part in this many is left out at each side, where a frame may have been added.
MIN_OVERLAP = 0.3  # Two copies share at least this much of each side of the first image.

# An orientation is a sum of these. The image is transposed first.
MIRRORED, FLIPPED, TRANSPOSED = 1, 2, 4
INVERSES = np.array([0, 1, 2, 3, 4, 6, 5, 7])  # the orientation that undoes each one


class Placement(NamedTuple):
    """Where a second image lies in a first. The box may reach past the first image's edges."""

    box: np.ndarray
    orientation: int  # that the second image must be given to fit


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


def turned_sketches(thumbnails: np.ndarray) -> np.ndarray:
    """Return sketches that no quarter turn or flip changes. They tell images apart less well."""
    terms = abs(sketches(thumbnails)).reshape(-1, SKETCH_SIDE, SKETCH_SIDE)
    # Transposing swaps each term with the one across the diagonal, so keep the two in order.
    swapped = terms.swapaxes(1, 2)
    is_lower = np.tri(SKETCH_SIDE, dtype=bool)
    rows = np.where(is_lower, np.minimum(terms, swapped), np.maximum(terms, swapped))
    rows = rows.reshape(len(terms), SKETCH_SIDE**2)
    rows[:, 0] = 0  # the mean brightness
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def oriented(image: Image.Image, orientation: int) -> Image.Image:
    """Return the image in one of its eight orientations."""
    steps = {
        TRANSPOSED: Transpose.TRANSPOSE,
        MIRRORED: Transpose.FLIP_LEFT_RIGHT,
        FLIPPED: Transpose.FLIP_TOP_BOTTOM,
    }
    for bit, step in steps.items():
        if orientation & bit:
            image = image.transpose(step)
    return image


def search(
    first: np.ndarray, second: np.ndarray, thorough: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Place each of the `second` thumbnails roughly in the `first` one of the same row.

    Either may be a crop of the other, and mirrored. A thorough search also tries shifts, and all
    eight orientations. Returns each pair's best correlation, its box and its orientation.
    """
    first, second = _high_pass(first), _high_pass(second)
    parts = [WHOLE, MIDDLE] if thorough else [WHOLE]
    count = 8 if thorough else 2
    both_ways = ((first, second), (second, first))
    table = np.stack([_correlations(*pair, parts, count) for pair in both_ways], 1)
    table[:, :, 1:] -= HANDICAP
    table[:, :, 0, 2:] -= HANDICAP
    flat = table.reshape(len(table), -1)
    swapped, part, orientation, down, across = np.unravel_index(flat.argmax(1), table.shape[1:])

    # The part's place gives that of the whole image from which it was cut.
    spans = _spans()
    low, high = np.stack([spans[across], spans[down]], 2).transpose(1, 0, 2)
    margin = spans[parts][part, :1]
    rim = (high - low) * margin / (1 - 2 * margin)
    low, high = low - rim, high + rim
    boxes = np.hstack([low, high])

    # Where the first was placed in the second, the box and the orientation are both inverted.
    is_reversed = (orientation[:, None] & (MIRRORED, FLIPPED)) > 0
    low, high = np.where(is_reversed, 1 - high, low), np.where(is_reversed, 1 - low, high)
    inverse = np.hstack([-low, 1 - low]) / np.tile(high - low, 2)
    inverse = np.where(orientation[:, None] & TRANSPOSED, inverse[:, [1, 0, 3, 2]], inverse)
    boxes = np.where(swapped[:, None], inverse, boxes)
    return flat.max(1), boxes, np.where(swapped, INVERSES[orientation], orientation)


def refine(
    first: Image.Image, second: Image.Image, box: np.ndarray, side: int, by_edges: bool = False
) -> tuple[np.ndarray, float]:
    """Improve the box of two grey images by Gauss-Newton steps (Lucas & Kanade 1981).

    They are compared at `side` pixels at most. Returns the new box and their correlation in it.
    With `by_edges`, only their `edges` count, so other colours or an overlay matter little.
    """
    for _ in range(MAX_STEPS):
        planes = overlap(first, second, box, side)
        one, other = (_standardise(edges(plane) if by_edges else plane) for plane in planes)
        down, across = np.gradient((one + other) / 2)
        y, x = np.ix_(*((np.arange(length) + 0.5) / length for length in one.shape))
        sides = [across * (1 - x), down * (1 - y), across * x, down * y]
        # A quadratic tone curve is fitted too, so that a change of brightness moves no edge.
        tones = [one**2, one, np.ones_like(one)]
        design = np.array([*sides, *tones], np.float32).reshape(7, -1)
        normal = design @ design.T + 1e-3 * np.eye(7)
        move = np.linalg.solve(normal, design @ other.ravel())[:4].clip(-2, 2)
        inside = box.clip(0, 1)
        box = box + move * np.tile((inside[2:] - inside[:2]) / one.shape[::-1], 2)
        if abs(move).max() < SETTLED_PIXELS:
            break
    return box, float((one * other).mean())


def edges(plane: np.ndarray) -> np.ndarray:
    """Return a grey image's detail, with the same contrast wherever it has any."""
    inner = tuple(slice(length // RIM, length - length // RIM) for length in plane.shape)
    detail = plane[inner] - ndimage.uniform_filter(plane[inner], EDGE_WINDOW)
    found = np.zeros_like(plane)
    found[inner] = detail / np.sqrt(ndimage.uniform_filter(detail**2, EDGE_WINDOW) + FAINT_EDGE**2)
    return found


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
    weights[weights < 1e-6] = 0  # Products with subnormal numbers take twenty times as long.
    return (weights / weights.sum(2, keepdims=True)).astype(np.float32)


def _correlations(
    whole: np.ndarray, other: np.ndarray, parts: list[int], n_orientations: int
) -> np.ndarray:
    """Correlate some parts of `other` with every crop of `whole`.

    The result's axes are the pair, the part, its orientation, the span down and the span across.
    A crop of the thumbnail A is Vᵢ A Vⱼᵀ for two of the views. Its norm and its product with the
    part both factorise, so no crop is ever formed.
    """
    views = _views()
    count, n_spans = len(whole), len(views)
    target = views[parts] @ other[:, None] @ views[parts].swapaxes(1, 2)
    target /= np.linalg.norm(target, axis=(2, 3), keepdims=True) + 1e-3
    targets = [
        each[..., ::down, ::across]
        for each in (target, target.swapaxes(2, 3))
        for down in (1, -1)
        for across in (1, -1)
    ]
    rows = views @ whole[:, None]
    columns = np.stack(targets[:n_orientations], 2).swapaxes(3, 4).reshape(count, -1, VIEW_SIDE)
    flat_views = views.reshape(n_spans, -1)
    # One pair at a time, the large product in between stays in the processor's cache.
    products = np.array(
        [
            (own_columns @ own_rows).reshape(-1, flat_views.shape[1]) @ flat_views.T
            for own_columns, own_rows in zip(columns, rows, strict=True)
        ]
    ).reshape(count, n_spans, len(parts), n_orientations, n_spans)

    view_grams = (views.swapaxes(1, 2) @ views).reshape(n_spans, -1)
    row_grams = np.ascontiguousarray(rows.swapaxes(2, 3)) @ rows
    squared_norms = row_grams.reshape(-1, THUMBNAIL_SIDE**2) @ view_grams.T
    norms = np.sqrt(squared_norms.clip(1e-3)).reshape(count, 1, 1, n_spans, -1)
    return np.moveaxis(products, 1, 3) / norms
