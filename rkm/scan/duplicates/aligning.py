"""Where one picture lies in another, if it is a resized, cropped or mirrored copy of it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL.Image import Image as Picture
from PIL.Image import Resampling
from scipy import fft, ndimage

THUMBNAIL, GLIMPSE = 32, 12  # sides: of what is kept of each picture, and of what is compared
MARGINS = (0, 0.05, 0.11, 0.18, 0.26)  # that the search crops from each side
SKETCH = 8  # cosine terms along each side
STEPS, SETTLED = 4, 0.05  # at each size; and the move, in pixels, that ends them


class Placement(NamedTuple):
    """Of a second picture in a first, whose sides run from 0 to 1. It may reach past them."""

    box: np.ndarray  # left, top, right, bottom
    mirrored: bool  # whether the second is to be mirrored first


def thumbnail(picture: Picture) -> np.ndarray:
    """Square and grey, as uint8."""
    return np.asarray(picture.convert("L").resize((THUMBNAIL, THUMBNAIL), Resampling.BICUBIC))


def sketches(thumbnails: np.ndarray) -> np.ndarray:
    """Short unit vectors of the thumbnails' coarse shapes, which mirroring does not change."""
    across = fft.dct(np.eye(THUMBNAIL, dtype=np.float32), norm="ortho", axis=0)[:SKETCH]
    orders = np.arange(SKETCH, dtype=np.float32)
    terms = across @ thumbnails @ across.T * np.hypot(orders[:, None], orders) ** 0.5
    terms[..., 1::2] = abs(terms[..., 1::2])
    rows = terms.reshape(len(terms), SKETCH**2)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-3)


def search(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For pairs of thumbnails: the best correlation of their shapes, its box, and its mirroring."""
    spans = _spans()
    first, second = (
        each - ndimage.uniform_filter(each.astype(np.float32), (1, 9, 9))
        for each in (first, second)
    )
    forward, backward = _correlations(first, second), _correlations(second, first)
    table = np.stack([forward, backward], 1)
    best = table.reshape(len(table), -1).argmax(1)
    swapped, mirrored, down, across = np.unravel_index(best, table.shape[1:])
    low, high = np.stack([spans[across], spans[down]], 2).transpose(1, 0, 2)
    turned = (swapped & mirrored).astype(bool)
    low[turned, 0], high[turned, 0] = 1 - high[turned, 0], 1 - low[turned, 0]
    inverse = np.hstack([-low, 1 - low]) / np.tile(high - low, 2)
    boxes = np.where(swapped[:, None], inverse, np.hstack([low, high]))
    return table.reshape(len(table), -1).max(1), boxes, mirrored.astype(bool)


def shared(
    first: Picture, second: Picture, box: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """What both show, as floats of one size: that of the smaller, up to `most` pixels a side."""
    inside = box.clip(0, 1)
    own = ((inside - np.tile(box[:2], 2)) / np.tile(box[2:] - box[:2], 2)).clip(0, 1)
    boxes = inside * np.tile(first.size, 2), own * np.tile(second.size, 2)
    size = np.minimum(*(each[2:] - each[:2] for each in boxes)).round().clip(4, most).astype(int)
    one, other = (
        np.asarray(picture.resize(size.tolist(), Resampling.LANCZOS, each.tolist()), np.float32)
        for picture, each in zip((first, second), boxes, strict=True)
    )
    return one, other


def refined(
    first: Picture, second: Picture, box: np.ndarray, side: int
) -> tuple[np.ndarray, float]:
    """The box after Gauss-Newton steps (Lucas & Kanade 1981), and the greys' correlation."""
    for _ in range(STEPS):
        one, other = (_standard(plane) for plane in shared(first, second, box, side))
        down, across = np.gradient((one + other) / 2)
        y, x = np.ix_(*((np.arange(length) + 0.5) / length for length in one.shape))
        edges = [across * (1 - x), down * (1 - y), across * x, down * y]
        design = np.array([*edges, one**2, one, one**0], np.float32).reshape(7, -1)  # and tones
        normal = design @ design.T + 1e-3 * np.eye(7)
        move = np.linalg.solve(normal, design @ other.ravel())[:4].clip(-2, 2)
        inside = box.clip(0, 1)
        box = box + move * np.tile((inside[2:] - inside[:2]) / one.shape[::-1], 2)
        if abs(move).max() < SETTLED:
            break
    return box, float((one * other).mean())


def _standard(plane: np.ndarray) -> np.ndarray:
    return (plane - plane.mean()) / (plane.std() + 1e-3)


@cache
def _spans() -> np.ndarray:
    return np.array([(low, 1 - high) for low in MARGINS for high in MARGINS])


@cache
def _views() -> np.ndarray:
    """(spans, GLIMPSE, THUMBNAIL): each takes a span of a side to the means of its parts."""
    low, high = _spans().T[..., None, None] * THUMBNAIL
    step = (high - low) / GLIMPSE
    centres = low + step * (np.arange(GLIMPSE)[:, None] + 0.5)
    weights = np.exp(-np.square((np.arange(THUMBNAIL) + 0.5 - centres) / (0.9 * step)))
    return (weights / weights.sum(2, keepdims=True)).astype(np.float32)


def _correlations(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
    """(pairs, mirrored, span down, span across). A crop is Vᵢ A Vⱼᵀ, and none is ever formed."""
    views, count = _views(), len(whole)
    own = views[0] @ part @ views[0].T
    own /= np.linalg.norm(own, axis=(1, 2), keepdims=True) + 1e-3
    rows = views @ whole[:, None]
    columns = np.stack([own, own[..., ::-1]], 1)[:, :, None] @ views
    products = rows.reshape(count, 1, len(views), -1) @ columns.reshape(
        count, 2, len(views), -1
    ).swapaxes(2, 3)
    grams = (views.swapaxes(1, 2) @ views).reshape(len(views), -1)
    squares = (np.ascontiguousarray(rows.swapaxes(2, 3)) @ rows).reshape(-1, THUMBNAIL**2) @ grams.T
    return products / np.sqrt(squares.clip(1e-3)).reshape(count, 1, len(views), -1)
