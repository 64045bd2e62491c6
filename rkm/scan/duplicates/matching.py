"""Deciding whether two aligned images are copies, or separate shots of one thing.

What differs between copies is no more than resizing and compression explain. The constants were
chosen on photos of flowers and of mixed subjects, magnetic tiles, CIFAR-10 and MNIST. Loosening
any of them finds fainter copies, and takes more separate shots for copies.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from rkm.scan.duplicates import aligning
from rkm.scan.scales import MAX_SIDE

# The images are aligned at each of these sides in turn, and must reach this correlation there.
STAGES = ((24, 0.9), (64, 0.9), (256, 0.85))
# One image must lie within the other, but for this share of a side. Otherwise the frames of a pan,
# or the overlapping tiles of a scene, would form one group.
MAX_OVERHANG = 0.012
SNAP_PIXELS = 0.3  # A box this near to the whole image is taken as exact, which avoids resampling.
MIN_OVERLAP_PIXELS = 12  # The filters below need this many along each side.

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Tones that differ by fewer grey levels are left alone, since a curve would only follow the noise.
SAME_TONES = 0.5
TONE_KNOTS = np.linspace(0, 255, 9)

# Detail is compared between Gaussians of these widths. Finer detail depends on the resizing filter.
BAND = 1.6, 4.0
# In that band a copy may differ by the root sum of squares of three terms:
ROUNDING = 0.12  # grey levels, for rounding and light compression
DETAIL_SHARE = 0.025  # of the detail itself
BLOCK_SHARE = 0.6  # of the steps at the edges of JPEG's blocks
# The finest detail of copies correlates at least this much. The noise of two shots does not.
MIN_GRAIN = 0.1
GRAIN_CELLS = 0.2, 0.5  # That is among the cells with this variance, and at this quantile.
# The loose test allows a larger share of the detail, and in return the finest must agree better.
LOOSE_DETAIL_SHARE, LOOSE_MIN_GRAIN = 0.16, 0.4

# The difference is also averaged over a grid with this many squares along a side. More grey levels
# than MAX_SPOT in the worst of them mean another colour, or a thing that has moved.
GRID, MAX_SPOT = 48, 35

# Images under this many pixels a side are often alike by chance. In any set they get the loose
# test, with a share of the detail of their own.
SMALL_SIDE, SMALL_DETAIL_SHARE = 100, 0.05
# This share of a small cropped image must have detail, or any drawing would be a crop of another.
MIN_DETAILED = 0.5


class Mismatch(NamedTuple):
    """How much two images differ, as a multiple of what copies may. Below 1 they are copies."""

    strict: float  # for sets that are alike by nature, where a second shot differs only in noise
    loose: float  # for all other sets


DIFFERENT = Mismatch(np.inf, np.inf)


def mismatch(first: Image.Image, second: Image.Image, placement: aligning.Placement) -> Mismatch:
    """Compare two RGB images, starting from a rough placement of the second in the first."""
    stored = second  # Turning it moves the grid of JPEG's blocks.
    second = aligning.oriented(second, placement.orientation)
    greys = first.convert("L"), second.convert("L")
    is_small = max(*first.size, *second.size) < SMALL_SIDE
    box = _exact_box(*greys, placement.box, STAGES[:2] if is_small else STAGES)
    if box is None:
        return DIFFERENT
    one, other = aligning.overlap(first, second, box, MAX_SIDE)
    if min(one.shape[:2]) < MIN_OVERLAP_PIXELS:
        return DIFFERENT
    if any((each == each[..., :1]).all() for each in (one, other)):
        # One of them is grey, so the other's colours must not count.
        one, other = (each[..., None] for each in aligning.overlap(*greys, box, MAX_SIDE))

    grain = grain_correlation(grain_moments(_grey(one), _grey(other)), *GRAIN_CELLS)
    if grain <= MIN_GRAIN:
        return DIFFERENT
    one, other = _match_tones(one, other)
    colour_spot = _worst_spot(one - other, 8)  # JPEG keeps colours only coarsely.
    one, other = _grey(one), _grey(other)
    spot = max(colour_spot, _worst_spot(one - other, 3)) / MAX_SPOT
    has_moved = placement.orientation or abs(aligning.margins(box)).max() > 0.01
    if is_small and has_moved and _detailed_share(one) < MIN_DETAILED:
        return DIFFERENT

    blockiness = abs(_blockiness(first) - _blockiness(stored))
    residual, detail = _band_residual(one, other)
    allowed = np.linalg.norm([ROUNDING, DETAIL_SHARE * detail, BLOCK_SHARE * blockiness])
    strict = max(residual / allowed, (1 - grain) / (1 - MIN_GRAIN))
    detail_share = SMALL_DETAIL_SHARE if is_small else LOOSE_DETAIL_SHARE
    allowed = np.hypot(detail_share * detail, BLOCK_SHARE * blockiness)
    loose = min(strict, max(residual / allowed, (1 - grain) / (1 - LOOSE_MIN_GRAIN)))
    if is_small:
        strict = loose
    return Mismatch(float(max(strict, spot)), float(max(loose, spot)))


def _exact_box(
    first: Image.Image, second: Image.Image, box: np.ndarray, stages: tuple[tuple[int, float], ...]
) -> np.ndarray | None:
    """Refine the box of two grey images. Return None unless one fits within the other."""
    for side, min_correlation in stages:
        box, correlation = aligning.refine(first, second, box, side)
        if correlation < min_correlation or not aligning.overlaps_enough(box):
            return None
    margins = aligning.margins(box)
    if min(margins.max(), -margins.min()) > MAX_OVERHANG:
        return None
    if abs(margins).max() * max(first.size) < SNAP_PIXELS:
        return np.array([0.0, 0, 1, 1])
    return box


def _grey(values: np.ndarray) -> np.ndarray:
    return values @ LUMA if values.shape[2] == 3 else values[..., 0]


def _match_tones(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both images, with the less clipped one mapped to the tones of the other.

    All channels share one curve, so that another colour remains a difference.
    """
    if abs(_cell_means(one - other, min(one.shape[:2]) // 4)).mean() < SAME_TONES:
        return one, other
    if _clipped_share(one) > _clipped_share(other):
        one, other = other, one
    step = max(1, min(one.shape[:2]) // GRID)
    x, y = one[::step, ::step].ravel(), other[::step, ::step].ravel()
    # One more knot lies where the other image saturates, so that the curve can bend there.
    is_white = y > 250
    bend = np.quantile(x[is_white], 0.05) if is_white.sum() > 10 else 255
    knots = np.unique([*TONE_KNOTS, bend])
    basis = np.array([np.interp(x, knots, hat) for hat in np.eye(len(knots))])
    curve = np.linalg.solve(basis @ basis.T + 1e-3 * np.eye(len(knots)), basis @ y + 1e-3 * knots)
    return np.interp(one, knots, np.maximum.accumulate(curve)).astype(np.float32), other


def _clipped_share(values: np.ndarray) -> float:
    return float(((values < 3) | (values > 252)).mean())


def _detailed_share(plane: np.ndarray) -> float:
    return float((ndimage.uniform_filter(abs(ndimage.laplace(plane)), 5) > 1).mean())


def _worst_spot(difference: np.ndarray, min_side: int) -> float:
    """Return the mean difference in the three worst squares, of at least `min_side` pixels."""
    side = max(min_side, min(difference.shape[:2]) // GRID)
    spots = np.atleast_3d(_cell_means(difference[1:-1, 1:-1], side))
    sizes = np.sqrt(np.square(spots).mean(2))
    return float(np.sort(sizes.ravel())[-3:].mean())


def _band_residual(one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """Return the deviation in BAND that no gain or softening explains, and that of all detail."""
    u, v = (
        ndimage.gaussian_filter(each, BAND[0]) - ndimage.gaussian_filter(each, BAND[1])
        for each in (one, other)
    )
    curvatures = [ndimage.correlate1d(u, [1, -2, 1], axis) for axis in (0, 1)]
    design = np.array([u, *curvatures])[:, 2:-2, 2:-2].reshape(3, -1)
    target = v[2:-2, 2:-2].ravel()
    weights = np.linalg.solve(design @ design.T + 1e-3 * np.eye(3), design @ target)
    return float((target - weights @ design).std()), float(target.std() + 1e-3)


def grain_moments(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the two variances and the covariance of the finest detail, as (3, cells)."""
    u, v = (each - ndimage.gaussian_filter(each, 1.2) for each in (one, other))
    side = min(16, *u.shape)
    return np.array([_cell_means(each, side).ravel() for each in (u * u, v * v, u * v)])


def grain_correlation(moments: np.ndarray, min_variance: float, quantile: float) -> float:
    """Return a quantile of the finest detail's correlation, over the cells where both have some."""
    uu, vv, uv = moments
    has_detail = np.minimum(uu, vv) > min_variance
    if not has_detail.any():
        return 1.0
    return float(np.quantile(uv[has_detail] / np.sqrt(uu * vv)[has_detail], quantile))


def _blockiness(image: Image.Image) -> float:
    """Return by how many grey levels the steps across JPEG's grid exceed those beside it."""
    plane = np.asarray(image.convert("L"), np.float32)
    excess = 0.0
    for lines in (plane, plane.T):
        steps = abs(np.diff(lines, axis=0)).clip(max=8).mean(1)
        excess += (steps[7:-1:8] - (steps[6:-2:8] + steps[8::8]) / 2).mean() / 2
    return max(0.0, float(excess))


def _cell_means(values: np.ndarray, side: int) -> np.ndarray:
    down, across = (length // side for length in values.shape[:2])
    whole_cells = values[: down * side, : across * side]
    return whole_cells.reshape(down, side, across, side, *values.shape[2:]).mean((1, 3))
