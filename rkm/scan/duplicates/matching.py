"""Whether two aligned pictures are one: does what differs look like recoding, or like a new shot?

The constants were chosen on photos of flowers and of mixed subjects, magnetic tiles, CIFAR-10 and
MNIST.
"""

from typing import NamedTuple

import numpy as np
from PIL import ImageOps
from PIL.Image import Image as Picture
from scipy import ndimage

from rkm.scan.duplicates.aligning import Placement, refined, shared
from rkm.scan.scales import MAX_SIDE

STAGES = ((24, 0.9), (64, 0.9), (256, 0.85))  # sides to align at, and the least correlation there
# Of the side. One must lie within the other, or a pan or a scene's tiles would be one group.
OVERHANG = 0.012
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
SAME_TONES = 0.5  # grey levels; a curve fitted to less would only follow the noise
KNOTS = np.linspace(0, 255, 9)  # of the tone curve
BAND = 1.6, 4.0  # Gaussians' widths; finer detail is at the mercy of the resizing filter
# What recoding may leave in that band, in grey levels: rounding and light compression; a share of
# the detail itself; and a share of the steps at the edges of JPEG's blocks.
ROUNDING, OF_DETAIL, OF_BLOCKS = 0.12, 0.025, 0.6
SOME_GRAIN = 0.1  # the least correlation of the finest detail; two shots' own noise has none
# For pictures with nothing like them around: a wider share, and the finest detail must agree.
LOOSE_DETAIL, SMALL_DETAIL, LEAST_GRAIN = 0.16, 0.05, 0.4
SPOTS, WORST_SPOT = (
    48,
    35,
)  # along a side, and grey levels; more is another colour, or a thing moved
SMALL = 100  # pixels; smaller pictures are alike by chance, and get SMALL_DETAIL in any set
BUSY = 0.5  # the share of a small one that must have detail, or any drawing is a crop of another


class Mismatch(NamedTuple):
    """As shares of what a copy may have."""

    strict: float  # for sets that are alike by nature, where a second shot differs only in noise
    loose: float


APART = Mismatch(np.inf, np.inf)


def mismatch(first: Picture, second: Picture, placement: Placement) -> Mismatch:
    """Of two RGB pictures, from a rough placement."""
    blocks, box = abs(_blockiness(first) - _blockiness(second)), placement.box
    second = ImageOps.mirror(second) if placement.mirrored else second
    greys, small = (first.convert("L"), second.convert("L")), max(*first.size, *second.size) < SMALL
    for side, least in STAGES[: 2 if small else None]:
        box, correlation = refined(*greys, box, side)
        if correlation < least or (box[2:].clip(max=1) - box[:2].clip(0)).min() < 0.3:
            return APART
    inwards = (box - (0, 0, 1, 1)) * (1, 1, -1, -1)
    if min(inwards.max(), -inwards.min()) > OVERHANG:
        return APART
    if abs(inwards).max() * max(first.size) < 0.3:
        box = np.array([0.0, 0, 1, 1])
    one, other = shared(first, second, box, MAX_SIDE)
    if min(one.shape[:2]) < 12:
        return APART
    if any((each == each[..., :1]).all() for each in (one, other)):
        one, other = (each[..., None] for each in shared(*greys, box, MAX_SIDE))
    grain = _grain(_grey(one), _grey(other))
    one, other = _toned(one, other)
    spot = _worst_spot(one - other, 8)  # JPEG keeps colours coarsely
    one, other = _grey(one), _grey(other)
    spot = max(spot, _worst_spot(one - other, 3))
    left, detail = _unexplained(one, other)
    moved = placement.mirrored or abs(box - (0, 0, 1, 1)).max() > 0.01
    if small and moved and (ndimage.uniform_filter(abs(ndimage.laplace(one)), 5) > 1).mean() < BUSY:
        return APART
    allowed = np.linalg.norm([ROUNDING, OF_DETAIL * detail, OF_BLOCKS * blocks])
    strict = max(left / allowed, (1 - grain) / (1 - SOME_GRAIN))
    allowed = np.hypot((SMALL_DETAIL if small else LOOSE_DETAIL) * detail, OF_BLOCKS * blocks)
    loose = min(strict, max(left / allowed, (1 - grain) / (1 - LEAST_GRAIN)))
    shares = loose if small else strict, loose
    return Mismatch(*(float(max(share, spot / WORST_SPOT)) for share in shares))


def _grey(values: np.ndarray) -> np.ndarray:
    return values @ LUMA if values.shape[2] == 3 else values[..., 0]


def _toned(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both, with the one that has lost less to black and white taken to the tones of the other.

    All channels share the curve, so another colour remains a difference.
    """
    if abs(_cells(one - other, min(one.shape[:2]) // 4)).mean() < SAME_TONES:
        return one, other
    if ((one < 3) | (one > 252)).mean() > ((other < 3) | (other > 252)).mean():
        one, other = other, one
    step = max(1, min(one.shape[:2]) // SPOTS)
    x, y = one[::step, ::step].ravel(), other[::step, ::step].ravel()
    # One more knot where the other saturates, so that the curve can bend there.
    knots = np.unique([*KNOTS, np.quantile(x[y > 250], 0.05) if (y > 250).sum() > 10 else 255])
    basis = np.array([np.interp(x, knots, hat) for hat in np.eye(len(knots))])
    curve = np.linalg.solve(basis @ basis.T + 1e-3 * np.eye(len(knots)), basis @ y + 1e-3 * knots)
    return np.interp(one, knots, np.maximum.accumulate(curve)).astype(np.float32), other


def _worst_spot(difference: np.ndarray, least: int) -> float:
    """The size of the three largest means over squares of at least `least` pixels."""
    side = max(least, min(difference.shape[:2]) // SPOTS)
    spots = np.atleast_3d(_cells(difference[1:-1, 1:-1], side))
    return float(np.sort(np.sqrt(np.square(spots).mean(2)).ravel())[-3:].mean())


def _unexplained(one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """In BAND: the root mean square that no gain or softening accounts for, and that of all."""
    u, v = (
        ndimage.gaussian_filter(each, BAND[0]) - ndimage.gaussian_filter(each, BAND[1])
        for each in (one, other)
    )
    design = np.array([u, *(ndimage.correlate1d(u, [1, -2, 1], axis) for axis in (0, 1))])
    design, v = design[:, 2:-2, 2:-2].reshape(3, -1), v[2:-2, 2:-2].ravel()
    weights = np.linalg.solve(design @ design.T + 1e-3 * np.eye(3), design @ v)
    return float((v - weights @ design).std()), float(v.std() + 1e-3)


def _grain(one: np.ndarray, other: np.ndarray) -> float:
    """The correlation of the finest detail, in the median cell where both have any."""
    u, v = (each - ndimage.gaussian_filter(each, 1.2) for each in (one, other))
    uu, vv, uv = (_cells(each, min(16, *u.shape)) for each in (u * u, v * v, u * v))
    busy = np.minimum(uu, vv) > 0.2
    return float(np.median(uv[busy] / np.sqrt(uu * vv)[busy])) if busy.any() else 1.0


def _blockiness(picture: Picture) -> float:
    """By how many grey levels the steps across JPEG's grid exceed those beside it."""
    plane, excess = np.asarray(picture.convert("L"), np.float32), 0.0
    for each in (plane, plane.T):
        steps = abs(np.diff(each, axis=0)).clip(max=8).mean(1)
        excess += (steps[7:-1:8] - (steps[6:-2:8] + steps[8::8]) / 2).mean() / 2
    return max(0.0, float(excess))


def _cells(values: np.ndarray, side: int) -> np.ndarray:
    down, across = (length // side for length in values.shape[:2])
    cut = values[: down * side, : across * side]
    return cut.reshape(down, side, across, side, *values.shape[2:]).mean((1, 3))
