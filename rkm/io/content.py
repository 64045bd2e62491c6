"""Hashing all that an image holds, to tell whether two images are exact copies.

The scan sees only the first frame, in 8 bits and on white. Two files can agree in that and still
differ.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import tifffile
from PIL import Image, ImageSequence

from rkm.io import decoding
from rkm.io.formats import tiff as tiffs
from rkm.io.formats.opening import pillow_image, upright
from rkm.io.formats.samples import Samples

WIDENED = 257  # This factor takes 8-bit values to 16 bits.


class Content(NamedTuple):
    """A hash of an image's whole content, and which parts of it the scan does not see."""

    digest: int  # of every sample in every frame, whatever the format
    has_more_frames: bool  # or pages, slices or bands
    is_deep: bool  # whether it stores more than 8 bits
    has_alpha: bool  # whether it stores opacity
    has_unseen_data: bool  # whether it makes use of either


def content_of_file(path: Path) -> Content:
    """Hash every frame of a file. This may raise Unreadable."""
    with decoding.opened(path) as source, decoding.alone_if_large(source):
        content = content_of(source.load(None), source.orientation)
        is_animated = source.has_more_frames()
    with decoding.reading(path) as file:
        digest = hashlib.blake2b(content.digest.to_bytes(8, "little"), digest_size=8)
        has_more = False
        try:
            for part in _further_parts(file, is_animated):
                digest.update(part)
                has_more = True
        except Exception:  # If a later frame is damaged, only the bytes can tell.
            file.seek(0)
            digest.update(file.read())
            has_more = True
    whole = int.from_bytes(digest.digest(), "little")
    return content._replace(digest=whole, has_more_frames=has_more)


def content_of(image: Image.Image | Samples, orientation: int = 1) -> Content:
    """Hash one loaded frame, after turning it upright by EXIF's `orientation`."""
    if isinstance(image, Samples):
        colours, opacity = _narrowed(image.colours), image.opacity
        opacity = None if opacity is None else _narrowed(opacity)
        is_deep = image.colours.itemsize > 1
    else:
        image = upright(image, orientation)
        rgba = image.convert("RGBA") if image.has_transparency_data else None
        colours = np.asarray(image if image.mode == "CMYK" else (rgba or image).convert("RGB"))
        opacity = np.asarray(rgba.getchannel("A")) if rgba else None
        is_deep = False
    if colours.shape[2] == 3 and (colours == colours[..., :1]).all():
        colours = colours[..., :1]
    digest = hashlib.blake2b(_as_bytes(colours), digest_size=8)
    is_transparent = opacity is not None and not (opacity == 255).all()
    if opacity is not None and is_transparent:
        digest.update(_as_bytes(opacity))
    number = int.from_bytes(digest.digest(), "little")
    has_unseen_data = is_transparent or colours.itemsize > 1
    return Content(number, False, is_deep, opacity is not None, has_unseen_data)


def _further_parts(file: BinaryIO, is_animated: bool) -> Iterator[bytes]:
    """Yield every frame of a file that holds several images, and nothing of any other file."""
    is_tiff = file.read(4) in tiffs.SIGNATURES
    file.seek(0)
    if is_tiff:
        tiff = tifffile.TiffFile(file, name="image")
        pages = [page.aspage() for page in tiff.pages]
        pages = pages[:1] + [page for page in pages[1:] if not page.is_reduced]
        has_bands = any(kind not in tiffs.ALPHAS for kind in pages[0].extrasamples)
        if len(pages) > 1 or has_bands or pages[0].imagedepth > 1:
            yield from (_as_bytes(page.asarray(maxworkers=1)) for page in pages)
        return
    image = pillow_image(file)
    if is_animated or _has_second_view(image):
        for frame in ImageSequence.Iterator(image):
            yield _as_bytes(np.asarray(frame.convert("RGBA")))
            yield repr(float(frame.info.get("duration") or 0)).encode()


def _has_second_view(image: Image.Image) -> bool:
    """Return whether a JPEG is a stereo pair, or holds the other shots of a panorama or burst."""
    entries = getattr(image, "mpinfo", {}).get(0xB002, [])
    return any(entry["Attribute"]["MPType"].startswith("Multi-Frame") for entry in entries)


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Return 16-bit values in 8 bits, if that is all that they hold."""
    if values.dtype.kind == "u" and values.itemsize == 2 and not (values % WIDENED).any():
        return (values // WIDENED).astype(np.uint8)
    return values


def _as_bytes(values: np.ndarray) -> bytes:
    values = values.astype(values.dtype.newbyteorder("<"), copy=False)
    return f"{values.shape} {values.dtype}".encode() + values.tobytes()
