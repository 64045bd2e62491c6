"""Finding which of several copies is the source from which the others were made.

More pixels or more bytes prove nothing, since an enlargement and a PNG of a JPEG have both. So each
copy is reconstructed from the other by resampling, and the two are compared in JPEG's cosine basis.
A file is derived if its own quantisation explains what differs, or if it shows the other's.

The constants were chosen on photos of flowers, pets and mixed subjects, and on phone photos.
"""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from PIL.Image import Resampling, Transform
from scipy import fft

from rkm.io import decoding
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.formats.opening import upright
from rkm.io.formats.samples import Samples
from rkm.io.image_set import ImageSet
from rkm.scan.duplicates import aligning
from rkm.scan.features import PREPROCESSING, cause_of
from rkm.scan.workers import JobResult, run_jobs

PROVENANCE_VERSION = "2"  # This is part of the cache's keys. Change it with `is_made_from`.
BLOCK = 8  # the side of JPEG's blocks, in pixels
WINDOW = 192  # A square of this side is compared. A larger one gives more terms, and takes longer.
COLOUR_SIDE = 64  # Colours and highlights are compared at this size.
LOSSY_FORMATS = ("WEBP", "AVIF", "HEIF", "GIF")

MIN_CORRELATION = 0.9  # Two copies correlate at least this well, once one is placed in the other.
MIN_CROP = 0.02  # A margin under this share of a side is an error of the placement, and no crop.
MAX_PADDING_DEVIATION = 3.0  # A margin that varies by fewer grey levels may be padding.

WHITE = 252  # Values from here up count as clipped.
MIN_CLIPPED_RANGE = 15  # Overexposure must have merged this range of grey levels into white.
# It must also raise the mean by this factor, since compression alone clips strong colours.
MIN_BRIGHTENING = 1.03

# These bound `Reconstruction.excess`, in grey levels.
MAX_EXCESS = 0.6  # An unknown resampling filter leaves up to this much in a derived file.
ROUNDING_EXCESS = 0.3  # A known filter that rounds differently leaves up to this much.
EXACT_EXCESS = 0.03  # An exact reconstruction leaves less than this.
OTHER_CODEC_ALLOWANCE = 5.0  # A lossy codec with unknown steps leaves this many times as much.
# One direction must fit better than the other by this ratio. Nearer to 1, noise decides more often.
MIN_LEAD = 1.1

# A `Reconstruction.spread` below this shows that the supposed source has the copy's quantisation.
CARRIED_SPREAD = 0.85
MIN_STEP = 3  # Finer steps of quantisation are lost in the rounding of the pixels.
MIN_CODED_TERMS = 100  # Fewer terms give no reliable spread.


class Luma(NamedTuple):
    """An upright image's brightness as it is stored, and what its codec did to it."""

    plane: Image.Image
    green: Image.Image  # Unlike the brightness, a known filter reproduces this to the last bit.
    colours: np.ndarray  # (COLOUR_SIDE, COLOUR_SIDE, 3)
    is_grey: bool
    steps: np.ndarray  # (8, 8): JPEG's quantisation of each cosine, or zeros
    origin: tuple[int, int] = (0, 0)  # the corner of the grid of JPEG's blocks
    has_other_codec: bool = False  # whether it is lossy, but no JPEG

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        """Describe a grey or RGB image that no codec has changed."""
        size = COLOUR_SIDE, COLOUR_SIDE
        sample = np.atleast_3d(np.asarray(image.resize(size, Resampling.NEAREST)))
        is_grey = bool(np.ptp(sample, axis=2).max() <= 1)
        green = image.getchannel("G") if image.mode == "RGB" else image
        colours = np.asarray(image.resize(size, Resampling.BOX).convert("RGB"))
        return cls(image.convert("L"), green, colours, is_grey, np.zeros((BLOCK, BLOCK)))

    @classmethod
    def of_row(cls, images: ImageSet, row: int) -> Self:
        """Read one image of a set. It may raise Unreadable."""
        path = images.path(row)
        if path:
            return cls.of_file(path, images.bit_depth)
        with images.open(row) as opened:
            return cls.of(opened.image)

    @classmethod
    def of_file(cls, path: Path, bit_depth: int | None) -> Self:
        """Read a file without its colour profile, which would blur the traces of its codec."""
        with decoding.opened(path) as source, decoding.alone_if_large(source):
            stored = source.load(None)
            is_lossy = False
            if isinstance(stored, Samples):
                stored = stored._replace(profile=None)
            else:
                stored.info.pop("icc_profile", None)
                is_lossy = stored.format in LOSSY_FORMATS or stored.mode == "P"
            luma = cls.of(upright(decoding.as_shown(stored, bit_depth), source.orientation))
        if not source.jpeg_tables:
            return luma._replace(has_other_codec=is_lossy)
        steps = np.reshape(source.jpeg_tables[min(source.jpeg_tables)], (BLOCK, BLOCK))
        # Turning the image upright may move the grid's corner to another side.
        left = luma.plane.width % BLOCK if source.orientation in (2, 3, 6, 7) else 0
        top = luma.plane.height % BLOCK if source.orientation in (3, 4, 7, 8) else 0
        return luma._replace(steps=steps.T if source.orientation > 4 else steps, origin=(left, top))

    @property
    def area(self) -> int:
        return self.plane.width * self.plane.height

    @property
    def is_lossy(self) -> bool:
        return self.has_other_codec or bool(self.steps.any())

    @property
    def allowance(self) -> float:
        """The factor on the excess that this file may show if it is derived."""
        return OTHER_CODEC_ALLOWANCE if self.has_other_codec else 1.0


class Reconstruction(NamedTuple):
    """How well a copy is reconstructed from a supposed source."""

    excess: float  # the root mean square, in grey levels, that its quantisation does not explain
    spread: float  # the errors over those that its quantisation makes; infinite if unknown


def is_made_from(copy: Luma, source: Luma) -> bool:
    """Return whether there is evidence that the first of two copies was made from the second."""
    if min(*copy.plane.size, *source.plane.size) < 2 * BLOCK:
        return False
    placement = _place(source.plane, copy.plane)
    if placement is None or (source.is_grey and not copy.is_grey):
        return False
    margins = aligning.margins(placement.box)
    to_copy = aligning.INVERSES[placement.orientation]
    # What a cropped, grey or overexposed copy lacks outweighs its pixels, unless it has far more.
    is_large_enough = 4 * source.area >= copy.area
    if abs(margins).max() > MIN_CROP:
        is_crop = margins.min() > -MIN_CROP and not _has_plain_margins(source.plane, placement.box)
        return bool(is_crop and is_large_enough)
    if copy.is_grey and not source.is_grey and is_large_enough:
        return True
    colours = np.asarray(aligning.oriented(Image.fromarray(source.colours), to_copy))
    if copy.is_grey == source.is_grey:
        if _is_overexposed(colours, copy.colours):
            return False
        if _is_overexposed(copy.colours, colours) and is_large_enough:
            return True
    return _is_resampled_from(copy, source, placement.orientation)


def _is_resampled_from(copy: Luma, source: Luma, orientation: int) -> bool:
    """Decide `is_made_from` for two images that show the same, by reconstructing both ways."""
    forward = _reconstruct(source, copy, aligning.INVERSES[orientation])
    backward = _reconstruct(copy, source, orientation)
    # A file that shows the other's quantisation was made from it.
    if _may_be_derived(source, backward) and forward.spread < min(CARRIED_SPREAD, backward.spread):
        return False
    if not _may_be_derived(copy, forward):
        return False
    if backward.spread < min(CARRIED_SPREAD, forward.spread):
        return True
    if source.is_lossy and not copy.is_lossy:
        # A tie counts too, since the losses that both files show are those of the lossy one.
        return backward.excess >= forward.excess
    if not source.is_lossy and not copy.is_lossy and copy.area > source.area:
        # An enlargement can often be undone, so only an exact reduction tells against it.
        is_reduction = backward.excess < EXACT_EXCESS <= forward.excess
        if forward.excess < ROUNDING_EXCESS and not is_reduction:
            return True
    return backward.excess / source.allowance > MIN_LEAD * forward.excess / copy.allowance


def _may_be_derived(luma: Luma, reconstruction: Reconstruction) -> bool:
    return reconstruction.excess <= MAX_EXCESS * luma.allowance


def _is_overexposed(colours: np.ndarray, others: np.ndarray) -> bool:
    """Return whether the first image is brighter, and clipped where the second has detail."""
    clipped = (colours >= WHITE) & (others < colours)
    if clipped.sum() < COLOUR_SIDE // 2 or colours.mean() < MIN_BRIGHTENING * others.mean():
        return False
    low, high = np.quantile(others[clipped], [0.1, 0.9])
    return bool(high - low > MIN_CLIPPED_RANGE)


def _place(first: Image.Image, second: Image.Image) -> aligning.Placement | None:
    """Place the second image in the first, or return None if it does not fit."""
    first, second = (each.reduce(math.ceil(min(each.size) / 256)) for each in (first, second))
    one, other = (aligning.thumbnail(each)[None] for each in (first, second))
    _, (box,), (orientation,) = aligning.search(one, other, thorough=True)
    second = aligning.oriented(second, orientation)
    for side in (24, 64):
        box, correlation = aligning.refine(first, second, box, side)
        if correlation < MIN_CORRELATION or not aligning.overlaps_enough(box):
            return None
    return aligning.Placement(box, int(orientation))


def _has_plain_margins(plane: Image.Image, box: np.ndarray) -> bool:
    """Return whether everything outside the box has one tone."""
    side = 256
    values = np.asarray(plane.resize((side, side), Resampling.NEAREST))
    left, top, right, bottom = (box * side + (-2, -2, 2, 2)).round().clip(0).astype(int)
    outside = np.ones(values.shape, bool)
    outside[top:bottom, left:right] = False
    return not outside.any() or bool(values[outside].std() < MAX_PADDING_DEVIATION)


def _reconstruct(source: Luma, copy: Luma, orientation: int) -> Reconstruction:
    """Turn and resample the source to fit the copy, and measure how well the best filter does."""
    window = _window(copy)
    by_green = not copy.is_lossy and copy.is_grey == source.is_grey
    given, target = (each.green if by_green else each.plane for each in (source, copy))
    given = aligning.oriented(given, orientation)
    actual = _cosines(target.crop(window))
    attempts = [_cosines(each) for each in _resampled(given, target.size, window)]
    # A blend of the known filters and an offset stands in for any other filter, and for a gain.
    offset = np.zeros_like(actual)
    offset[:, 0, 0] = 1
    design = np.array([*attempts, offset]).reshape(len(attempts) + 1, -1).T
    term_weights = np.broadcast_to(1 / (copy.steps + 1), actual.shape).ravel()
    weights = np.linalg.lstsq(
        design * term_weights[:, None], actual.ravel() * term_weights, rcond=None
    )[0]
    attempts.append((design @ weights).reshape(actual.shape))
    errors = abs(np.array(attempts) - actual)
    # Quantising moves a term by up to half a step, and rounding the pixels by about half a level.
    beyond = (errors - copy.steps / 2 - 0.5).clip(0)
    excess = float(np.sqrt(np.square(beyond).mean((1, 2, 3)).min()))
    coded = (abs(actual) > copy.steps / 2) & (copy.steps >= MIN_STEP)
    if coded.sum() < MIN_CODED_TERMS:
        return Reconstruction(excess, math.inf)
    # Quantising leaves errors that are uniform up to half a step, so their median is a quarter.
    in_steps = errors[:, coded] / np.broadcast_to(copy.steps, actual.shape)[coded]
    return Reconstruction(excess, 4 * float(np.median(in_steps, axis=1).min()))


def _resampled(
    source: Image.Image, size: tuple[int, int], window: tuple[int, int, int, int]
) -> list[Image.Image]:
    """Return a window of the source at another size, by each of the usual filters."""
    if source.size == size:
        return [source.crop(window)]
    part = window[2] - window[0], window[3] - window[1]
    box = (np.multiply(window, source.size * 2) / (size * 2)).tolist()
    smooth = (Resampling.BILINEAR, Resampling.BICUBIC)
    return [
        *(source.resize(part, each, box) for each in (*smooth, Resampling.LANCZOS)),
        # These do not antialias, like the defaults of OpenCV and torch.
        *(source.transform(part, Transform.EXTENT, box, each) for each in smooth),
        # Given a box, this filter would round the positions differently.
        source.resize(size, Resampling.NEAREST).crop(window),
    ]


def _window(luma: Luma) -> tuple[int, int, int, int]:
    """Return a box of whole JPEG blocks, in the most detailed of nine places."""
    spans = []
    for length, origin in zip(luma.plane.size, luma.origin, strict=True):
        blocks = (length - origin) // BLOCK
        taken = min(blocks, WINDOW // BLOCK)
        starts = {origin + (blocks - taken) * quarter // 4 * BLOCK for quarter in (1, 2, 3)}
        spans.append([(start, start + taken * BLOCK) for start in sorted(starts)])
    windows = [(left, top, right, bottom) for left, right in spans[0] for top, bottom in spans[1]]
    return max(windows, key=lambda window: _detail(luma.plane.crop(window)))


def _detail(plane: Image.Image) -> int:
    return int(abs(np.diff(np.array(plane, np.int16))).sum())


def _cosines(plane: Image.Image) -> np.ndarray:
    """Return the cosine terms of each block as (blocks, 8, 8), scaled as in JPEG."""
    values = np.asarray(plane, np.float32) - 128
    blocks = values.reshape(plane.height // BLOCK, BLOCK, -1, BLOCK).swapaxes(1, 2)
    return fft.dctn(blocks.reshape(-1, BLOCK, BLOCK), axes=(1, 2), norm="ortho")


def find_sources(images: ImageSet, groups: Sequence[list[int]]) -> list[int]:
    """Return the index of the source in each list of rows. Without evidence, it is the first."""

    def work(batch: list[int]) -> list[JobResult]:
        try:
            return [str(_source(images, groups[batch[0]])).encode()]
        except (Unreadable, NotAnImage) as error:
            return [cause_of(error)]

    keys = []
    for rows in groups:
        digest = hashlib.sha256(" ".join(map(images.identity, rows)).encode()).hexdigest()
        keys.append(f"{digest} {PREPROCESSING} source {PROVENANCE_VERSION}")
    places = [0] * len(groups)
    for number, result in run_jobs(keys, work, "trace copies", 1, unit="group"):
        if isinstance(result, bytes):
            places[number] = int(result)
    return places


def _source(images: ImageSet, rows: list[int]) -> int:
    """Return the index of the source among the rows.

    Each image in turn displaces the best so far, if that was made from it. Those before the winner
    get a second turn, since they were compared only with files that were made from it.
    """
    best, luma = 0, Luma.of_row(images, rows[0])
    displaced = set()
    last = len(rows)
    for _ in range(2):
        for place in range(1, last):
            if place == best or place in displaced:
                continue
            other = Luma.of_row(images, rows[place])
            if is_made_from(luma, other):
                displaced.add(best)
                best, luma = place, other
        last = best
    return best
