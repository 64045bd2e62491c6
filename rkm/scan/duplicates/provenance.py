"""Which of several copies is the source from which the others were made.

More pixels or more bytes prove nothing, since an enlargement and a PNG of a JPEG have both. So each
copy is remade from the other by resampling, and the two are compared in JPEG's cosine basis. A file
is derived if its own quantisation explains what differs, or if it shows the other's quantisation.

The constants were chosen on photos of flowers, pets and mixed subjects, and on phone photos.
"""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageOps
from PIL.Image import Resampling, Transform
from scipy import fft

from rkm.io import decoding
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.formats.opening import upright
from rkm.io.formats.samples import Samples
from rkm.io.image_set import ImageSet
from rkm.scan.duplicates import aligning
from rkm.scan.features import PREPROCESSING, cause_of
from rkm.scan.workers import JobResult, outcomes

BLOCK, WINDOW = 8, 192  # pixels a side: of JPEG's blocks, and of the part that is compared
SMALL = 64  # pixels a side of the view that shows colours and highlights
WHITE, BURNT = 252, 15  # a clipped value, and the range of tones that clipping must have merged
BRIGHTER = 1.03  # recoding alone clips strong colours, but leaves the mean
ALIGNED = 0.9  # the least correlation of two copies, once one is placed in the other
CROPPED = 0.02  # of a side; less is an error of the placement
PLAIN = 3.0  # grey levels of deviation, under which a margin may be padding
EXPLAINED = 0.6  # the most excess that an unknown resampling filter leaves in a derived file
EXACT, ROUNDING = 0.03, 0.3  # the most excess of an exact remake, and of one rounded otherwise
CARRIED = 0.85  # a spread below this shows that the supposed source has the copy's quantisation
LEAD = 1.1  # the ratio by which one direction must fit better than the other
OTHER_CODEC = 5.0  # times as much excess is left by a lossy codec whose steps are unknown
LOSSY_FORMATS = ("WEBP", "AVIF", "HEIF", "GIF")
LEAST_STEP, FEWEST_CODED = 3, 100  # finer steps drown in rounding, and fewer terms give no spread


class Luma(NamedTuple):
    """An upright image's brightness as it is stored, and what its codec did to it."""

    plane: Image.Image
    green: Image.Image  # which, unlike the brightness, a known filter remakes to the last bit
    colours: np.ndarray  # (SMALL, SMALL, 3)
    is_grey: bool
    steps: np.ndarray  # (8, 8): JPEG's quantisation of each cosine, or zeros
    origin: tuple[int, int] = (0, 0)  # of the grid of JPEG's blocks
    has_other_codec: bool = False  # whether it is lossy, but no JPEG

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        """Of a grey or RGB image that no codec has changed."""
        sample = np.atleast_3d(np.asarray(image.resize((SMALL, SMALL), Resampling.NEAREST)))
        is_grey = bool(np.ptp(sample, axis=2).max() <= 1)
        green = image.getchannel("G") if image.mode == "RGB" else image
        colours = np.asarray(image.resize((SMALL, SMALL), Resampling.BOX).convert("RGB"))
        return cls(image.convert("L"), green, colours, is_grey, np.zeros((BLOCK, BLOCK)))

    @classmethod
    def of_row(cls, images: ImageSet, row: int) -> Self:
        """Read one image of a set. It may raise Unreadable."""
        if path := images.path(row):
            return cls.of_file(path, images.bit_depth)
        with images.open(row) as opened:
            return cls.of(opened.image)

    @classmethod
    def of_file(cls, path: Path, bit_depth: int | None) -> Self:
        """A colour profile is not applied, as it would blur the codec's traces."""
        with decoding.opened(path) as source, decoding.alone_if_large(source):
            stored, is_lossy = source.load(None), False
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
        return OTHER_CODEC if self.has_other_codec else 1.0


class Remake(NamedTuple):
    """How well a copy is remade from a supposed source."""

    excess: float  # the root mean square, in grey levels, that its quantisation does not explain
    spread: float  # the errors over those that its quantisation makes; infinite if unknown


def is_made_from(copy: Luma, source: Luma) -> bool:
    """Whether there is evidence that the first of two copies was made from the second."""
    if min(*copy.plane.size, *source.plane.size) < 2 * BLOCK:
        return False
    placement = _placed(source.plane, copy.plane)
    if placement is None or (source.is_grey and not copy.is_grey):
        return False
    margins = (placement.box - (0, 0, 1, 1)) * (1, 1, -1, -1)
    # What a cropped, grey or burnt-out copy lacks outweighs its pixels, unless it has far more.
    is_large_enough = 4 * source.area >= copy.area
    if abs(margins).max() > CROPPED:
        is_crop = margins.min() > -CROPPED and not _has_plain_margins(source.plane, placement.box)
        return bool(is_crop and is_large_enough)
    if copy.is_grey and not source.is_grey and is_large_enough:
        return True
    colours = source.colours[:, ::-1] if placement.mirrored else source.colours
    if copy.is_grey == source.is_grey:
        if _is_burnt_out(colours, copy.colours):
            return False
        if _is_burnt_out(copy.colours, colours) and is_large_enough:
            return True
    forward = _remake(source, copy, placement.mirrored)
    backward = _remake(copy, source, placement.mirrored)
    if _may_be_derived(source, backward) and forward.spread < min(CARRIED, backward.spread):
        return False
    if not _may_be_derived(copy, forward):
        return False
    if backward.spread < min(CARRIED, forward.spread):
        return True
    if source.is_lossy and not copy.is_lossy:
        return backward.excess >= forward.excess  # even if equal: the losses are the lossy file's
    if not source.is_lossy and not copy.is_lossy and copy.area > source.area:
        # An enlargement can often be undone, and then only an exact remake tells against it.
        is_reduction = backward.excess < EXACT <= forward.excess
        if forward.excess < ROUNDING and not is_reduction:
            return True
    return backward.excess / source.allowance > LEAD * forward.excess / copy.allowance


def _may_be_derived(luma: Luma, remake: Remake) -> bool:
    return remake.excess <= EXPLAINED * luma.allowance


def _is_burnt_out(colours: np.ndarray, others: np.ndarray) -> bool:
    """Whether the first image is brighter, and clipped where the second shows several tones."""
    clipped = (colours >= WHITE) & (others < colours)
    if clipped.sum() < SMALL // 2 or colours.mean() < BRIGHTER * others.mean():
        return False
    low, high = np.quantile(others[clipped], [0.1, 0.9])
    return bool(high - low > BURNT)


def _placed(first: Image.Image, second: Image.Image) -> aligning.Placement | None:
    first, second = (each.reduce(math.ceil(min(each.size) / 256)) for each in (first, second))
    thumbnails = [aligning.thumbnail(each)[None] for each in (first, second)]
    _, (box,), (mirrored,) = aligning.search(*thumbnails)
    second = ImageOps.mirror(second) if mirrored else second
    for side in (24, 64):
        box, correlation = aligning.refined(first, second, box, side)
        if correlation < ALIGNED or (box[2:].clip(max=1) - box[:2].clip(0)).min() < 0.3:
            return None
    return aligning.Placement(box, bool(mirrored))


def _has_plain_margins(plane: Image.Image, box: np.ndarray) -> bool:
    """Whether all outside the box is of one tone."""
    side = 256
    values = np.asarray(plane.resize((side, side), Resampling.NEAREST))
    left, top, right, bottom = (box * side + (-2, -2, 2, 2)).round().clip(0).astype(int)
    outside = np.ones(values.shape, bool)
    outside[top:bottom, left:right] = False
    return not outside.any() or bool(values[outside].std() < PLAIN)


def _remake(source: Luma, copy: Luma, mirrored: bool) -> Remake:
    window = _window(copy)
    by_green = not copy.is_lossy and copy.is_grey == source.is_grey
    given, target = (each.green if by_green else each.plane for each in (source, copy))
    given = ImageOps.mirror(given) if mirrored else given
    actual = _cosines(target.crop(window))
    remakes = [_cosines(each) for each in _resampled(given, target.size, window)]
    # A blend of the known filters and an offset stands in for any other filter, and for a gain.
    offset = np.zeros_like(actual)
    offset[:, 0, 0] = 1
    design = np.array([*remakes, offset]).reshape(len(remakes) + 1, -1).T
    trust = np.broadcast_to(1 / (copy.steps + 1), actual.shape).ravel()
    weights = np.linalg.lstsq(design * trust[:, None], actual.ravel() * trust, rcond=None)[0]
    remakes.append((design @ weights).reshape(actual.shape))
    errors = abs(np.array(remakes) - actual)
    # Quantising moves a term by up to half a step, and rounding the pixels by about half a level.
    beyond = (errors - copy.steps / 2 - 0.5).clip(0)
    excess = float(np.sqrt(np.square(beyond).mean((1, 2, 3)).min()))
    coded = (abs(actual) > copy.steps / 2) & (copy.steps >= LEAST_STEP)
    if coded.sum() < FEWEST_CODED:
        return Remake(excess, math.inf)
    # Quantising leaves errors that are uniform up to half a step, so their median is a quarter.
    in_steps = errors[:, coded] / np.broadcast_to(copy.steps, actual.shape)[coded]
    return Remake(excess, 4 * float(np.median(in_steps, axis=1).min()))


def _resampled(
    source: Image.Image, size: tuple[int, int], window: tuple[int, int, int, int]
) -> list[Image.Image]:
    """A window of the source at another size, by each of the usual filters."""
    if source.size == size:
        return [source.crop(window)]
    part = window[2] - window[0], window[3] - window[1]
    box = (np.multiply(window, source.size * 2) / (size * 2)).tolist()
    smooth = (Resampling.BILINEAR, Resampling.BICUBIC)
    return [
        *(source.resize(part, each, box) for each in (*smooth, Resampling.LANCZOS)),
        # These do not antialias, like the defaults of OpenCV and torch.
        *(source.transform(part, Transform.EXTENT, box, each) for each in smooth),
        source.resize(size, Resampling.NEAREST).crop(window),  # a box would round otherwise
    ]


def _window(luma: Luma) -> tuple[int, int, int, int]:
    """Whole blocks, in the most detailed of nine places."""
    spans = []
    for length, origin in zip(luma.plane.size, luma.origin, strict=True):
        blocks = (length - origin) // BLOCK
        taken = min(blocks, WINDOW // BLOCK)
        starts = {origin + (blocks - taken) * quarter // 4 * BLOCK for quarter in (1, 2, 3)}
        spans.append([(start, start + taken * BLOCK) for start in sorted(starts)])
    windows = [(left, top, right, bottom) for left, right in spans[0] for top, bottom in spans[1]]
    return max(windows, key=lambda each: abs(np.diff(np.array(luma.plane.crop(each), "i2"))).sum())


def _cosines(plane: Image.Image) -> np.ndarray:
    """(blocks, 8, 8), scaled as in JPEG."""
    values = np.asarray(plane, np.float32) - 128
    blocks = values.reshape(plane.height // BLOCK, BLOCK, -1, BLOCK).swapaxes(1, 2)
    return fft.dctn(blocks.reshape(-1, BLOCK, BLOCK), axes=(1, 2), norm="ortho")


PROVENANCE = "1"  # part of the cache's keys: name it anew when `is_made_from` changes


def find_sources(pictures: ImageSet, groups: Sequence[list[int]]) -> list[int]:
    """The source's place in each list of rows. Without evidence for another, it is the first."""

    def work(batch: list[int]) -> list[JobResult]:
        try:
            return [str(_source(pictures, groups[batch[0]])).encode()]
        except (Unreadable, NotAnImage) as error:
            return [cause_of(error)]

    keys = []
    for rows in groups:
        digest = hashlib.sha256(" ".join(map(pictures.identity, rows)).encode()).hexdigest()
        keys.append(f"{digest} {PREPROCESSING} source {PROVENANCE}")
    places = [0] * len(groups)
    for number, outcome in outcomes(keys, work, "trace copies", 1, unit="group"):
        if isinstance(outcome, bytes):
            places[number] = int(outcome)
    return places


def _source(pictures: ImageSet, rows: list[int]) -> int:
    """Each image in turn displaces the best so far, if that was made from it.

    Those before the winner get a second turn, since they met only files that were made from it.
    """
    best, luma = 0, Luma.of_row(pictures, rows[0])
    displaced = set()
    last = len(rows)
    for _ in range(2):
        for place in range(1, last):
            if place == best or place in displaced:
                continue
            other = Luma.of_row(pictures, rows[place])
            if is_made_from(luma, other):
                displaced.add(best)
                best, luma = place, other
        last = best
    return best
