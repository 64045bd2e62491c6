"""One scale for a set's 16-bit files, many of which hold fewer bits and do not say so."""

from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numpy as np

from rkm.images import decoding
from rkm.images.deep import FULL
from rkm.images.faults import NotAnImage, Unreadable
from rkm.runtime.progress import progress

DEPTHS = (8, 10, 12, 14, FULL)
FIRST = 32  # files, evenly spread. If those fill the whole range, no others are looked at
DIM = 8  # a typical file that reaches less than one part in this many of white gets a note


def choose_depth(paths: Sequence[Path], given: int | None) -> tuple[int | None, list[str]]:
    """The depth to read these deep files at, and what to tell the user.

    It is the `given` one or the least that holds every pixel, and None if no file needs one.
    """
    if not paths:
        return given, []
    peaks = _peaks(paths[:: -(-len(paths) // FIRST)])
    full = len(peaks) and np.median(peaks) >= 2 ** DEPTHS[-2] and given in (None, FULL)
    peaks = _peaks(paths) if len(paths) > FIRST and not full else peaks
    if not len(peaks):
        return given, []
    needed = next(bits for bits in DEPTHS if peaks.max() < 2**bits)
    depth = given or needed
    white, read = 2**depth - 1, f"The 16-bit files are read as {depth}-bit data"
    if peaks.max() > white:
        note = (
            f"{read}, which clips {(peaks > white).sum():,} of them. --bit-depth {needed} does not."
        )
    elif (typical := int(np.median(peaks))) * DIM < white:
        note = f"{read}, and most reach only {typical:,}. A lower --bit-depth brightens them."
    elif depth < FULL and not given:
        note = f"{read}, since no pixel passes {peaks.max():,}. --bit-depth sets another depth."
    else:
        return depth, []
    return depth, [note]


def _peaks(paths: Sequence[Path]) -> np.ndarray:
    """The brightest pixel of each file that declares no depth."""
    with decoding.own_limits(), ThreadPool() as pool:
        found = pool.imap(_peak, paths)
        each = progress("depth", len(paths), "file", iterable=found, delay=1, leave=False)
        return np.array([peak for peak in each if peak is not None], int)


def _peak(path: Path) -> int | None:
    try:
        samples = decoding.deep_samples(path)
        return int(samples.colours.max()) if samples and not samples.own_white() else None
    except (Unreadable, NotAnImage):  # which reading it will report
        return None
