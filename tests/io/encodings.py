"""One 8-bit image, (H, W) or (H, W, 3), written without loss in many ways."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import tifffile
from PIL import Image


def pillow(pixels, kind, mode=None, **options):
    image = Image.fromarray(pixels)
    file = io.BytesIO()
    (image.convert(mode) if mode else image).save(file, kind, **options)
    return file.getvalue()


def tiff(values, **options):
    options.setdefault("photometric", "rgb" if values.ndim == 3 else "minisblack")
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def chunk(name, content, intact=True):
    checksum = zlib.crc32(name + content) ^ (not intact)
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", checksum)


def png(values, *early, late=b""):
    """With more chunks before the pixels, and after them."""
    coded = bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
    return coded[:33] + b"".join(early) + coded[33:-12] + late + coded[-12:]


def pnm(values, white):
    head = f"P{values.ndim + 3}\n{values.shape[1]} {values.shape[0]}\n{white}\n"
    return head.encode() + values.astype(">u2").tobytes()


def exif(*tags):
    """From (code, type, count, four bytes)."""
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(tags)) + entries + bytes(4)


def deep(pixels, bits):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def planes(values):
    return np.moveaxis(values, 2, 0) if values.ndim == 3 else values


def separate(values):
    return {"planarconfig": "separate"} if values.ndim == 3 else {}


def with_alpha(values, opaque):
    return np.dstack([values, np.full(values.shape[:2], opaque, values.dtype)])


def meaning(pixels):
    return "rgb" if pixels.ndim == 3 else "minisblack"


PROFILE = chunk(b"iCCP", b"big\0\0" + zlib.compress(bytes(1_200_000)))
TEXT = chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(3_000_000)))
TURNED = [(274, "H", 1, 6, True)]
OME = '<OME><Pixels SignificantBits="10"/></OME>'
ENCODINGS = {
    "png": png,
    "png, large profile": lambda x: png(x, PROFILE),
    "png, large text last": lambda x: png(x, late=TEXT),
    "png, bad text checksum": lambda x: png(x, chunk(b"tEXt", b"a\0b", intact=False)),
    "png, short gamma": lambda x: png(x, chunk(b"pHYs", b"\1")),
    "png, junk EXIF": lambda x: png(x, chunk(b"eXIf", b"junk")),
    "png, no end": lambda x: png(x)[:-12],
    "png, 16 bits": lambda x: png(deep(x, 16), PROFILE),
    "png, 16 bits, alpha": lambda x: png(with_alpha(deep(x, 16), 65535)),
    "png, 16 bits, turned": lambda x: png(
        deep(np.rot90(x), 16), chunk(b"eXIf", exif((274, 3, 1, b"\6"))[6:])
    ),
    "png, 12 bits scaled up": lambda x: png(
        deep(x, 12) * 16 + deep(x, 12) // 256, chunk(b"sBIT", b"\x0c" * (3 if x.ndim == 3 else 1))
    ),
    **{f"png, {n} bits": lambda x, n=n: png(deep(x, n)) for n in (8, 10, 12, 14)},
    "pnm, 10 bits": lambda x: pnm(deep(x, 10), 1023),
    "pnm, 12 bits in 16": lambda x: pnm(deep(x, 12), 65535),
    "tiff": tiff,
    "tiff, turned": lambda x: tiff(np.rot90(x), extratags=TURNED),
    "tiff, turned by text": lambda x: tiff(np.rot90(x), extratags=[(274, "s", 0, "6", True)]),
    "tiff, zstd tiles": lambda x: tiff(x, compression="zstd", tile=(16, 16)),
    "tiff, JPEG XL": lambda x: tiff(x, compression="jpegxl", compressionargs={"lossless": True}),
    "tiff, bands as greys": lambda x: tiff(planes(x), photometric="minisblack", **separate(x)),
    "tiff, 16 bits, big": lambda x: tiff(deep(x, 16), byteorder=">", bigtiff=True),
    "tiff, 16 bits, planes": lambda x: tiff(planes(deep(x, 16)), **separate(x)),
    "tiff, 16 bits, turned": lambda x: tiff(deep(np.rot90(x), 16), extratags=TURNED),
    "tiff, 12 bits": lambda x: tiff(deep(x, 12), compression="lzw", predictor=True),
    "tiff, 12 bits, signed": lambda x: tiff(deep(x, 12).astype(np.int16)),
    "tiff, 12 bits packed": lambda x: tiff(deep(x, 12), bitspersample=12),
    "tiff, 12 bits, alpha": lambda x: tiff(
        with_alpha(deep(x, 12), 65535), photometric=meaning(x), extrasamples=["unassalpha"]
    ),
    "tiff, 11 bits by tag": lambda x: tiff(deep(x, 11), extratags=[(281, "H", 1, 2047, True)]),
    "tiff, OME": lambda x: tiff(deep(x, 10), description=OME, metadata=None),
    **{f"tiff, {t}": lambda x, t=t: tiff((x / 255).astype(t)) for t in ("f2", "f4", "f8")},
    "tiff, floats past 1": lambda x: tiff((x / 255 * 1.0000002 - 1e-9).astype("f4")),
    **{kind: lambda x, kind=kind: pillow(x, kind) for kind in ("BMP", "PPM", "JPEG2000")},
    "webp": lambda x: pillow(x, "WEBP", lossless=True, exif=b"junk"),
}
