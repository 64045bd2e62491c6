"""Choosing one scale for a set's 16-bit images, many of which hold fewer bits and do not say so."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from rkm.io import decoding
from rkm.io.file_memory import recalled
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.formats.samples import FULL, Samples
from rkm.utils.errors import parameter, setting
from rkm.utils.progress import progress
from rkm.utils.threads import thread_pool

DEPTHS = (8, 10, 12, 14, FULL)
FIRST = 32  # If this many evenly spread files fill the whole range, no others are decoded.
DIM = 8  # The user is told if a typical file reaches less than one part in this many of white.

Result = TypeVar("Result")
DeepImage = Path | Callable[[], Samples]  # a file, or a function that gives an image in memory


class Range(NamedTuple):
    """What one file shows of its set's depth."""

    peak: int | None  # its brightest value, or None if its format fixes its white
    claimed: int | None  # the white that a tag suggests
    full: bool  # whether it is scaled to all 16 bits, however dark it is

    @property
    def passes_claim(self) -> bool:
        return bool(self.claimed and self.peak and self.peak > self.claimed)


def choose_depth(images: Sequence[DeepImage], given: int | None) -> tuple[int | None, list[str]]:
    """Return the depth to read these 16-bit images at, and what to tell the user.

    It is the `given` one, or else the least that holds every pixel. At FULL, the depths that tags
    claim are set aside too. With None they hold, and all other files have the full range.
    """
    if not images:
        return given, []
    ranges = _each(_range, images[:: -(-len(images) // FIRST)])
    if len(images) > FIRST and not (given in (None, FULL) and _fill_the_range(ranges, images)):
        ranges = _each(_range, images)
    claims = [each for each in ranges if each.claimed and each.peak is not None]
    passed = sum(each.passes_claim for each in claims)
    if passed and not given:
        return FULL, [
            f"The 16-bit files are read as 16-bit data, since {passed:,} of them pass the depth "
            f"that their tags name. {parameter('bit_depth')} sets another depth."
        ]
    peaks = np.array([each.peak for each in ranges if each.peak is not None and not each.claimed])
    mostly_full = 2 * sum(each.full for each in ranges) >= len(ranges) - len(claims) > 0
    least = next(bits for bits in DEPTHS if peaks.max(initial=0) < 2**bits)
    needed = FULL if mostly_full else least
    depth = given or (needed if len(peaks) or mostly_full else None)
    notes = _notes(peaks, depth, least, bool(given), mostly_full) if depth and len(peaks) else []
    if passed and given != FULL:
        whole = setting("bit_depth", FULL)
        notes.append(f"The depth that their tags name clips {passed:,} files. {whole} does not.")
    elif claims and not passed and given == FULL:
        own = setting("bit_depth", (claims[0].claimed or 0).bit_length())
        notes.append(f"Files whose tags name a lower depth are read as 16-bit data. Try {own}.")
    return (None if claims and depth == FULL and not given else depth), notes


def _notes(peaks: np.ndarray, depth: int, least: int, given: bool, mostly_full: bool) -> list[str]:
    white, typical = 2**depth - 1, int(np.median(peaks))
    read, option = f"The 16-bit files are read as {depth}-bit data", parameter("bit_depth")
    if peaks.max() > white:
        clipped = (peaks > white).sum()
        return [f"{read}, which clips {clipped:,} of them. {setting('bit_depth', least)} does not."]
    if typical * DIM < white and not mostly_full:
        return [f"{read}, and most reach only {typical:,}. A lower {option} brightens them."]
    if depth < FULL and not given:
        return [f"{read}, since no pixel passes {peaks.max():,}. {option} sets another depth."]
    return []


def _fill_the_range(ranges: list[Range], images: Sequence[DeepImage]) -> bool:
    """Return whether these few images settle the depth, so that no others need be decoded."""
    bright = sum(each.peak is not None and each.peak >= 2 ** DEPTHS[-2] for each in ranges)
    return 2 * bright > len(ranges) and not any(_each(_claims_a_depth, images))


def _claims_a_depth(image: DeepImage) -> bool:
    return isinstance(image, Path) and decoding.claims_a_depth(image)


def _range(image: DeepImage) -> Range | None:
    samples = decoding.deep_samples(image) if isinstance(image, Path) else image()
    if samples is None:
        return None
    white = samples.own_white()
    if white:
        return Range(None, None, True) if white == 2**FULL - 1 else None
    peak = int(samples.colours.max())
    widened = peak > 0 and peak % 257 == 0 and not (samples.colours % 257).any()  # It was 8-bit.
    return Range(peak, samples.claimed, widened and not samples.claimed)


def _each(
    measure: Callable[[DeepImage], Result | None], images: Sequence[DeepImage]
) -> list[Result]:
    def attempt(image: DeepImage) -> Result | None:
        try:
            if isinstance(image, Path):
                read = partial(measure, image)
                return recalled(measure.__name__, image, read, lambda found: found is not None)
            return measure(image)
        except (Unreadable, NotAnImage):  # Reading the image will report this.
            return None

    with decoding.own_limits(), thread_pool() as pool:
        found = pool.imap(attempt, images)
        each = progress("depth", len(images), "file", iterable=found, delay=1, leave=False)
        return [result for result in each if result is not None]
