"""Reading the TIFFs of cameras and microscopes, which Pillow refuses or cuts to 8 bits."""

import re
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from rkm.io.formats.errors import CONVERT, Unreadable
from rkm.io.formats.samples import Samples

NARROW = 8  # Pages that are fewer pixels wide than this are no images.
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


def check_bands(tiff: tifffile.TiffFile) -> None:
    """Raise Unreadable unless the first page is grey, RGB or CMYK, with or without opacity."""
    page = tiff.pages.first
    bands = page.samplesperpixel - _has_alpha(page)
    # Given (H, W, bands) and no more, tifffile writes H pages that are each that narrow.
    if bands == 1 and page.imagewidth < NARROW and page.is_shaped and has_more_pages(tiff):
        bands = page.imagewidth
    allowed = (1, 3) if page.photometric in GREYS else (1, 3, 4)
    if bands not in allowed or (bands > 1 and page.samplesperpixel == 1):
        raise Unreadable(f"it has {bands} bands; save one of them, or three as RGB")


def has_more_pages(tiff: tifffile.TiffFile) -> bool:
    """Return whether a further image follows. Previews and a pyramid's levels do not count."""
    try:
        return tiff.pages.is_multipage and not tiff.pages[1].aspage().is_reduced
    except (ValueError, IndexError):
        return False


def suits_pillow(page: Any) -> bool:
    """Return whether a page has 8-bit samples of a kind that Pillow reads correctly."""
    several_greys = page.photometric in GREYS and page.samplesperpixel - _has_alpha(page) > 1
    return bool(np.max(page.bitspersample) <= 8 and page.sampleformat == 1 and not several_greys)


def samples_of(page: Any) -> Samples:
    """Decode a page with tifffile."""
    meaning = PHOTOMETRIC(page.photometric)
    decoded_as_rgb = meaning == PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
    known = (*GREYS, PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.PALETTE)
    if meaning not in known and not decoded_as_rgb:
        raise Unreadable(f"its colours are stored as {meaning.name}; {CONVERT}")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, H, W, samples)
    values = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
    values = values.view(np.uint8) if values.dtype == bool else values
    if meaning == PHOTOMETRIC.PALETTE:
        return Samples(page.colormap.T[values[..., 0]], None, 65535, profile=profile_of(page))
    count = 4 if meaning == PHOTOMETRIC.SEPARATED else 1 if values.shape[2] < 3 else 3
    opacity = values[..., -1] if _has_alpha(page) else None
    bits = int(np.max(page.bitspersample))
    return Samples(
        values[..., :count],
        opacity,
        declared=None if bits == 16 else 2**bits - 1,
        inverted=meaning == PHOTOMETRIC.MINISWHITE,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        claimed=claimed_white(page),
        profile=profile_of(page),
    )


def profile_of(page: Any) -> bytes | None:
    """Return a page's ICC profile, if it has one."""
    profile = page.tags.valueof("InterColorProfile")
    return profile if isinstance(profile, bytes) else None


def claimed_white(page: Any) -> int | None:
    """Return the white of 16-bit samples by OME's SignificantBits or a tag for the maximum."""
    if np.max(page.bitspersample) != 16:
        return None
    found = re.search(r'SignificantBits="(\d+)"', page.description)
    if found:
        bits = int(found[1])
        return 2**bits - 1 if 8 <= bits < 16 else None
    tags = (np.ravel(page.tags.valueof(name)) for name in ("MaxSampleValue", "SMaxSampleValue"))
    whites = [2**depth - 1 for depth in range(8, 16)]
    return next((int(tag[0]) for tag in tags if len(tag) and tag[0] in whites), None)


def _has_alpha(page: Any) -> bool:
    if page.extrasamples:
        return page.extrasamples[-1] in ALPHAS
    return bool(page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4)
