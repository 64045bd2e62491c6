"""What a file carries besides its pixels is kept so that it can be found, or the file is left."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

from rkm.repair.rewriting import Original
from rkm.repair.stored_pixels import Unwritable
from tests.io import icc
from tests.io.encodings import chunk, exif, pillow, png, tiff
from tests.io.test_profiles import bmp
from tests.photos import crops

PHOTO = crops(1, 48)[0]
IMAGE = Image.fromarray(PHOTO)
VIDEO = b"\0\0\0\x10ftypmp42\0\0\0\0" + bytes(range(256)) + b"\xff\xd9 and more"


def rewritten(folder, content):
    (folder / "source").write_bytes(content)
    original = Original.read(folder / "source")
    original.write(original.colours() // 2, folder / "target")
    new = (folder / "target").read_bytes()
    before, after = (np.asarray(Image.open(io.BytesIO(x)), float) for x in (content, new))
    assert abs(after - before / 2).mean() < 3
    return new


def saved(kind, **options):
    file = io.BytesIO()
    IMAGE.save(file, kind, **options)
    return file.getvalue()


def with_segment(jpeg, marker, content):
    return jpeg[:2] + bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content + jpeg[2:]


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_further_images_are_found_by_the_new_index(tmp_path, options):
    gain, depth = IMAGE.convert("L").reduce(2), IMAGE.reduce(3)
    old = saved("MPO", save_all=True, append_images=[gain, depth], **options) + VIDEO
    old = with_segment(old, 0xEE, b"Adobe\0\x64\0\0\0\0\1")  # which the new file drops
    new = rewritten(tmp_path, old)
    before, after = Image.open(io.BytesIO(old)), Image.open(io.BytesIO(new))
    assert after.n_frames == 3
    for frame in (1, 2):
        before.seek(frame)
        after.seek(frame)
        assert np.array_equal(before, after)
    size = after.mpinfo[0xB002][0]["Size"]
    assert new[size - 2 : size + 2] == b"\xff\xd9\xff\xd8"
    assert new.endswith(VIDEO)


def test_a_motion_photos_video_lies_where_its_xmp_says(tmp_path):
    xmp = f'<x GCamera:MicroVideoOffset="{len(VIDEO)}"/>'.encode()
    new = rewritten(tmp_path, saved("JPEG", xmp=xmp) + VIDEO)
    assert Image.open(io.BytesIO(new)).info["xmp"] == xmp
    assert new.endswith(b"\xff\xd9" + VIDEO)


def test_a_jpeg_that_pillow_opens_only_bare_keeps_its_metadata(tmp_path):
    old = with_segment(saved("JPEG", comment=b"kept"), 0xE2, b"ICC_PROFILE\0")
    (tmp_path / "a").write_bytes(old)
    original = Original.read(tmp_path / "a")
    original.write(original.colours(), tmp_path / "b")
    assert b"\xff\xfe\0\6kept" in (tmp_path / "b").read_bytes()


def webp_with(extra):
    body = saved("WEBP", xmp=b"VP8L")[8:] + extra
    return b"RIFF" + struct.pack("<I", len(body)) + body


NOTE, BOX = b"NOTE\4\0\0\0mine", b"\0\0\0\x0cxml <a/>"


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        (png(PHOTO, late=chunk(b"miNe", b"note")) + VIDEO, [chunk(b"miNe", b"note"), VIDEO]),
        (webp_with(NOTE) + VIDEO, [NOTE, VIDEO, b"VP8 "]),
        (saved("JPEG2000") + BOX, [BOX]),
        (b"P6\n# lens 2" + saved("PPM")[2:] + saved("PPM"), [b"# lens 2", saved("PPM")]),
        (saved("BMP") + VIDEO, [VIDEO]),
    ],
    ids=["png", "webp", "jp2", "ppm", "bmp"],
)
def test_unknown_parts_are_kept(tmp_path, content, parts):
    new = rewritten(tmp_path, content)
    assert all(part in new for part in parts)


def jpeg_with_a_makers_preview():
    def main(offset):
        return pillow(PHOTO, "JPEG", exif=exif((0x927C, 7, 4, struct.pack("<I", offset))))

    return main(len(main(0)) - main(0).index(b"II*")) + saved("JPEG")


def pyramid():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(PHOTO, subifds=1)
        writer.write(PHOTO[::2, ::2], subfiletype=1)
    return file.getvalue()


def avif_with_depth():
    clear = IMAGE.copy()
    clear.putalpha(IMAGE.convert("L"))
    file = io.BytesIO()
    clear.save(file, "AVIF")
    return file.getvalue().replace(b"auxiliary:alpha", b"auxiliary:depth")


def avif_in_p3():
    plain = saved("AVIF")
    start = plain.index(b"nclx") + 4
    return plain[:start] + b"\0\x0c" + plain[start + 2 :]


LEFT = {
    "fixed position": jpeg_with_a_makers_preview,
    "content credentials": lambda: with_segment(saved("JPEG"), 0xEB, b"JP\0\1jumb"),
    "gdAT": lambda: png(PHOTO, chunk(b"gdAT", b"a gain map")),
    "pyramid": pyramid,
    "appended data": lambda: tiff(PHOTO) + VIDEO,
    "frames": lambda: tiff(
        np.stack([PHOTO[..., 0]] * 5), photometric=1, imagej=True, truncate=True
    ),
    "depth": avif_with_depth,
    "other than sRGB": avif_in_p3,
    "mpvd": lambda: saved("AVIF") + b"\0\0\0\x0cmpvdfilm",
    "colour profile": lambda: bmp(PHOTO, icc.rgb(1.5)),
    "bands": lambda: saved("GIF"),
}


@pytest.mark.parametrize("cause", LEFT)
def test_a_file_that_would_lose_something_is_left(tmp_path, cause):
    with pytest.raises(Unwritable, match=cause):
        rewritten(tmp_path, LEFT[cause]())
