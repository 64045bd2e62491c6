"""Opening an image file: what its header says, and which library decodes its pixels.

Pillow decodes most files. It keeps only 8 bits of 16-bit colour and lacks many TIFF codecs, so
imagecodecs and tifffile read those.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

from rkm.io.formats import containers
from rkm.io.formats import tiff as tiffs
from rkm.io.formats.containers import embedded_profile, named_in_avif
from rkm.io.formats.errors import Unreadable
from rkm.io.formats.profiles import conversion_for, named_profile
from rkm.io.formats.samples import Samples
from rkm.utils.memory import is_out_of_memory

# Only raster formats are allowed, because Pillow would hand some others to outside programs.
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "PPM", "JPEG2000", "TGA")
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
JpegTables = dict[int, list[int]]


class Source(NamedTuple):
    """An open image file whose header has been read, and whose pixels have not."""

    size: tuple[int, int]  # width and height, as `load` gives it
    orientation: int  # the value of EXIF's tag, which `load` does not apply
    deep: bool  # whether `load` gives Samples
    # This decodes the pixels. If the image will be shrunk, pass the least side that is needed.
    load: Callable[[int | None], Image.Image | Samples]
    has_more_frames: Callable[[], bool]
    jpeg_tables: JpegTables | None = None
    claims_a_depth: Callable[[], bool] = lambda: False  # whether `Samples.claimed` will be set
    # This tells whether any viewer takes its values for grey or sRGB, with nothing to convert.
    is_srgb: Callable[[], bool] = lambda: False

    @property
    def upright_size(self) -> tuple[int, int]:
        """The width and height once `orientation` is applied."""
        return self.size[::-1] if self.orientation > 4 else self.size


def source_of(file: BinaryIO) -> Source:
    """Read the header of an open file. This raises whatever the decoder raises."""
    if _head(file)[:4] not in tiffs.SIGNATURES:
        return _of_pillow(file)
    try:
        tiff = tifffile.TiffFile(file, name="image")
        page = tiff.pages.first
        plain = tiffs.suits_pillow(page)
    except Exception:  # Pillow overlooks some bad tags, and otherwise explains the failure.
        return _of_pillow(file)
    tiffs.check_bands(tiff)
    tag = page.tags.valueof("Orientation")
    orientation = _as_orientation(tag)
    # Pillow turns a TIFF as it loads it, but only by a tag of the right type. That is undone.
    back = {6: 8, 8: 6}.get(orientation, orientation) if isinstance(tag, int) else 1

    def load(_: int | None) -> Image.Image | Samples:
        if plain:
            try:
                image = pillow_image(file)
                image.load()
                return upright(image, back)
            except Exception as error:  # tifffile has more codecs, and is tried next.
                if is_out_of_memory(error):
                    raise
        return tiffs.samples_of(page)

    size = page.imagewidth, page.imagelength
    return Source(
        size,
        orientation,
        not plain,
        load,
        lambda: tiffs.has_more_pages(tiff),
        claims_a_depth=lambda: bool(tiffs.claimed_white(page)),
    )


def pillow_image(file: BinaryIO, ended: bool = False) -> Image.Image:
    """Open a file with Pillow, without loading its pixels.

    If Pillow trips over a PNG's or JPEG's metadata, the file is opened without it. With `ended`, a
    JPEG that lacks only its end marker is given one.
    """
    head = _head(file)
    if ended and head.startswith(containers.JPEG):
        file = io.BytesIO(containers.ended_jpeg(_whole(file)))
    try:
        return _opened(file, head)
    except Exception as error:
        if not _may_be_salvaged(head, error):
            raise
    return _bare(file)


def of_image(image: Image.Image) -> Image.Image | Samples:
    """Return a loaded image's samples if they have more than 8 bits, and otherwise the image."""
    if image.mode[0] not in "IF":
        return image
    values = np.atleast_3d(np.asarray(image))
    if image.mode == "I" and image.format in ("PPM", "PNG"):
        values = values.astype(np.uint16)
    clear = image.info.get("transparency")
    opacity = None if clear is None else np.where(values[..., 0] == clear, 0, 65535).astype("u2")
    declared = 65535 if image.format == "PPM" else None
    return Samples(values, opacity, declared, profile=image.info.get("icc_profile"))


def profile_of(image: Image.Image, file: BinaryIO) -> bytes | None:
    """Return a file's ICC profile, or one made for the colour space that the file names."""
    profile = image.info.get("icc_profile")
    if profile:
        return profile if isinstance(profile, bytes) else None
    named = image.info.get("nclx_profile")  # A HEIC names its colour space here.
    if named:
        return named_profile(named["color_primaries"], named["transfer_characteristics"])
    if image.format == "AVIF":
        return named_in_avif(_whole(file))
    # Pillow overlooks the profiles of these formats, and the chunk by which a PNG names one.
    if image.format in ("BMP", "GIF", "JPEG2000", "PNG"):
        return embedded_profile(_whole(file))
    return None


def _of_pillow(file: BinaryIO) -> Source:
    head = _head(file)
    image = pillow_image(file)
    deep_reader = _deep_reader(file, head, image)

    def load(side: int | None) -> Image.Image | Samples:
        if deep_reader:
            return deep_reader()
        image.info["icc_profile"] = profile_of(image, file)
        try:
            return _loaded(image, side)
        except Exception as error:
            if not _may_be_salvaged(head, error):
                raise
        return _loaded(_bare(file, ended=True), side)

    def has_more_frames() -> bool:
        with suppress(Exception):  # Whatever follows the first frame may be damaged.
            # A phone's JPEG may carry a preview as a second frame.
            return image.format != "MPO" and getattr(image, "is_animated", False)
        return False

    def is_srgb() -> bool:
        if image.mode == "CMYK" or image.info.keys() & {"gamma", "chromaticity"}:
            return False
        profile = profile_of(image, file)
        return not any(conversion_for(profile, channels) for channels in (1, 3))

    orientation = 1
    if image.format != "TIFF":  # Pillow turns a TIFF itself.
        with suppress(Exception):  # A PNG's own `getexif` would decode the pixels.
            orientation = _as_orientation(Image.Image.getexif(image)[ExifTags.Base.Orientation])
    deep = bool(deep_reader) or image.mode[0] in "IF"
    tables = getattr(image, "quantization", None)
    return Source(image.size, orientation, deep, load, has_more_frames, tables, is_srgb=is_srgb)


def _deep_reader(file: BinaryIO, head: bytes, image: Any) -> Callable[[], Samples] | None:
    """Return a reader for a 16-bit file that Pillow would load wrongly, and otherwise None.

    Pillow keeps only 8 bits of such a PNG or PPM, or drops its transparent colour.
    """

    def png() -> Samples:
        import imagecodecs

        data = _whole(file)
        # sBIT tells how many bits the source had. The specification has the encoder scale those
        # to the full range, so the samples of such a file are never to be scaled again.
        scaled = any(name == b"sBIT" for name, _ in containers.png_chunks(data))
        values = imagecodecs.png_decode(containers.bare_png(data))
        samples = Samples.with_opacity(values, 65535 if scaled else None)
        return samples._replace(profile=embedded_profile(data))

    def pnm() -> Samples:
        shape = image.height, image.width, len(image.getbands())
        values = np.frombuffer(_whole(file), ">u2", int(np.prod(shape)), offset).reshape(shape)
        return Samples(values, None, white if white < 65535 else None)

    if image.format == "PPM" and head[:2] in (b"P5", b"P6"):
        codec, _, offset, arguments = image.tile[0]
        white = arguments[-1] if codec == "ppm" else 65535 if image.mode == "I" else 255
        return pnm if white > 255 else None
    return png if image.format == "PNG" and head[24] == 16 else None


def _opened(file: BinaryIO, head: bytes) -> Image.Image:
    if head[4:8] == b"ftyp" and any(brand in head[8:] for brand in HEIF_BRANDS):
        try:
            from pillow_heif import HeifImageFile
        except ImportError as error:
            raise Unreadable(
                "HEIC needs the package pillow-heif; run `pip install pillow-heif`"
            ) from error
        return HeifImageFile(file)
    try:
        return Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        # Pillow hides why a file of a known signature did not open. Its reader tells.
        for reader, accepts in filter(None, map(Image.OPEN.get, FORMATS)):
            if accepts and accepts(head) is True and not head.startswith((b"P", b"BM")):
                file.seek(0)
                reader(file, "")
        raise


def _may_be_salvaged(head: bytes, error: Exception) -> bool:
    return head.startswith((containers.PNG, containers.JPEG)) and not is_out_of_memory(error)


def _bare(file: BinaryIO, ended: bool = False) -> Image.Image:
    """Open a PNG or JPEG without its metadata, apart from the orientation and the profile."""
    data, exif = _whole(file), b""
    profile = embedded_profile(data)
    if data.startswith(containers.PNG):
        data = containers.bare_png(data)
    else:
        data, exif = containers.bare_jpeg(data)
        data = containers.ended_jpeg(data) if ended else data
    image = _opened(io.BytesIO(data), data[:64])
    image.info |= {"exif": exif} if exif else {}
    image.info["icc_profile"] = profile
    return image


def _loaded(image: Image.Image, side: int | None) -> Image.Image | Samples:
    if side and image.format in ("JPEG", "MPO"):  # A JPEG can skip detail while it is decoded.
        image.draft(None, (side, side))
    image.load()
    return of_image(image)


def upright(image: Image.Image, orientation: int) -> Image.Image:
    """Turn or mirror an image as the value of EXIF's orientation tag, from 1 to 8, asks."""
    turn = Image.Transpose
    ways = turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE
    ways += turn.ROTATE_270, turn.TRANSVERSE, turn.ROTATE_90  # type: ignore[assignment]
    return image.transpose(ways[orientation - 2]) if orientation > 1 else image


def turned_upright(image: Image.Image) -> Image.Image:
    """Return a copy of a user's Pillow image, turned by its EXIF tag and with its metadata."""
    copy = image.copy()
    orientation = 1
    if image.format != "TIFF":  # Pillow turns a TIFF as it loads it.
        with suppress(Exception):  # EXIF data can be damaged in any way.
            orientation = _as_orientation(image.getexif()[ExifTags.Base.Orientation])
    copy = upright(copy, orientation)
    copy.format = image.format
    return copy


def _as_orientation(tag: Any) -> int:
    """Return the tag's value from 1 to 8, whatever type it was stored as."""
    with suppress(TypeError, ValueError, IndexError, OverflowError):
        number = int(tag[0] if isinstance(tag, tuple | bytes) else tag)
        return number if 1 <= number <= 8 else 1
    return 1


def _head(file: BinaryIO) -> bytes:
    file.seek(0)
    head = file.read(64)
    file.seek(0)
    return head


def _whole(file: BinaryIO) -> bytes:
    """Return all the bytes. The position stays, since Pillow may be in the midst of the file."""
    position = file.tell()
    file.seek(0)
    data = file.read()
    file.seek(position)
    return data
