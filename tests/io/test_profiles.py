import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.datasets import load_sample_images

from rkm.io import decoding
from rkm.io.arrays import as_images
from rkm.io.formats import profiles
from rkm.io.resizing import read_images
from rkm.io.sources import as_image_set
from rkm.scan.scales import read_overview, read_scales
from tests.io import icc
from tests.io.encodings import chunk, deep, pillow, png, tiff

PHOTO = np.ascontiguousarray(load_sample_images().images[1][100:340:5, 160:480:5])
GREY = PHOTO[..., 0].copy()
GAMMA = 1.5
WIDE, LIGHT = icc.rgb(GAMMA), icc.grey(GAMMA)


def iccp(profile):
    return chunk(b"iCCP", b"a\0\0" + zlib.compress(profile))


def heic(pixels, profile):
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(
        file, quality=-1, chroma=444, icc_profile=profile
    )
    return file.getvalue()


def bmp(pixels, profile):
    rows = pillow(pixels, "BMP")[54:]
    header = pillow(pixels, "BMP")[18:54] + bytes(16) + b"DEBM" + bytes(52)
    header += struct.pack("<III", 124 + len(rows), len(profile), 0)
    start = b"BM" + struct.pack("<IIII", 138 + len(rows) + len(profile), 0, 138, 124)
    return start + header + rows + profile


def jp2(pixels, profile):
    whole = pillow(pixels, "JPEG2000")
    start, colour = whole.index(b"jp2h") - 4, whole.index(b"colr") - 4
    box = struct.pack(">I", 11 + len(profile)) + b"colr\2\0\0" + profile
    header = whole[start + 4 : colour] + box
    return whole[:start] + struct.pack(">I", 4 + len(header)) + header + whole[colour + 15 :]


def gif(pixels, profile):
    file = io.BytesIO()
    Image.fromarray(pixels).quantize(256).save(file, "GIF")
    whole = file.getvalue()
    parts = [profile[start : start + 99] for start in range(0, len(profile), 99)]
    blocks = b"".join(bytes([len(part)]) + part for part in parts)
    return whole[:781] + b"\x21\xff\x0bICCRGBG1012" + blocks + b"\0" + whole[781:]


def jpeg(pixels, profile):
    return pillow(pixels, "JPEG", quality=100, subsampling=0, icc_profile=profile)


WRITERS = {
    "png": lambda x, p: png(x, iccp(p)),
    "png, bad text": lambda x, p: png(x, iccp(p), chunk(b"tEXt", b"a\0b", intact=False)),
    "png, large profile": lambda x, p: png(x, iccp(p + bytes(1_200_000))),
    "png, 16 bits": lambda x, p: png(deep(x, 16), iccp(p)),
    "tiff": lambda x, p: tiff(x, iccprofile=p),
    "tiff, 16 bits": lambda x, p: tiff(deep(x, 16), iccprofile=p),
    "tiff, floats": lambda x, p: tiff(x / np.float32(255), iccprofile=p),
    "tiff, JPEG XL": lambda x, p: tiff(
        x, iccprofile=p, compression="jpegxl", compressionargs={"lossless": True}
    ),
    "jpeg": jpeg,
    "jpeg, no end": lambda x, p: jpeg(x, p + bytes(100_000))[:-2],
    "jp2": jp2,
}
COLOUR_ONLY = {
    "webp": lambda x, p: pillow(x, "WEBP", lossless=True, icc_profile=p),
    "avif": lambda x, p: pillow(x, "AVIF", quality=100, subsampling="4:4:4", icc_profile=p),
    "palette": lambda x, p: pillow(x, "PNG", "P", icc_profile=p),
    "heic": heic,
    "bmp": bmp,
    "gif": gif,
}
CASES = [pytest.param(GREY, LIGHT, write, id=f"grey {name}") for name, write in WRITERS.items()]
CASES += [pytest.param(PHOTO, WIDE, x, id=name) for name, x in (WRITERS | COLOUR_ONLY).items()]


def shown(folder, content):
    (folder / "a.png").write_bytes(content)
    with decoding.own_limits(), decoding.decoded(folder / "a.png") as (image, _, _):
        return np.asarray(image, float)


@pytest.mark.parametrize(("pixels", "profile", "write"), CASES)
def test_every_format_and_way_of_reading_applies_the_profile_once(tmp_path, pixels, profile, write):
    stored = shown(tmp_path, write(pixels, bytes(len(profile))))
    expected = icc.shown(stored / 255, GAMMA)
    assert abs(expected - stored).mean() > 10
    (tmp_path / "a.png").write_bytes(write(pixels, profile))
    images = as_image_set(tmp_path)
    for read in (
        read_images(tmp_path).images[0],
        read_scales(images, 0)[0][0],
        read_overview(images, 0),
    ):
        error = abs(np.atleast_3d(np.asarray(read)) - np.atleast_3d(expected))
        assert error.mean() < 0.5
    images.copy(0, tmp_path / "copy")
    assert abs(shown(tmp_path, (tmp_path / "copy").read_bytes()) - expected).mean() < 0.5


@pytest.mark.parametrize(("pixels", "profile"), [(GREY, icc.grey(1)), (PHOTO, icc.rgb(1))])
def test_a_dark_linear_file_keeps_its_shadows_and_its_darkness(tmp_path, pixels, profile):
    samples = pixels.astype(np.uint16) * 3
    (tmp_path / "a.png").write_bytes(png(samples, iccp(profile)))
    read = read_images(tmp_path).images[0]
    assert abs(read - np.atleast_3d(icc.shown(samples / 65535, 1))).max() < 1


@pytest.mark.parametrize("kind", ["jpeg", "tiff", "deep"])
def test_inks_are_shown_as_their_press_prints_them(tmp_path, kind):
    inks = np.dstack([PHOTO, GREY[::-1]])
    content = tiff(deep(inks, 16), photometric="separated", iccprofile=icc.cmyk())
    if kind != "deep":
        image = Image.frombytes("CMYK", GREY.shape[::-1], inks.tobytes())
        file = io.BytesIO()
        image.save(file, kind, icc_profile=icc.cmyk(), compression="jpeg", quality=100)
        content = file.getvalue()
    assert abs(shown(tmp_path, content) - icc.printed(inks[..., 3:] / 255)).mean() < 1


def named(kind, primaries):
    """With the curve of sRGB, which is number 13."""
    if kind == "png":
        return png(PHOTO, chunk(b"cICP", bytes([primaries, 13, 0, 1])))
    if kind == "heic":
        options = {"color_primaries": primaries, "transfer_characteristics": 13}
        file = io.BytesIO()
        pillow_heif.from_pillow(Image.fromarray(PHOTO)).save(
            file, quality=-1, chroma=444, save_nclx_profile=True, **options
        )
        return file.getvalue()
    plain = pillow(PHOTO, "AVIF", quality=100)
    start = plain.index(b"nclx") + 4
    return plain[:start] + struct.pack(">HH", primaries, 13) + plain[start + 4 :]


@pytest.mark.parametrize("kind", ["png", "heic", "avif"])
def test_display_p3_may_be_named_by_its_number(tmp_path, kind):
    to_srgb = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
    stored = shown(tmp_path, named(kind, 1)) / 255
    linear = np.where(stored <= 0.04045, stored / 12.92, ((stored + 0.055) / 1.055) ** 2.4)
    expected = icc.encoded(linear @ to_srgb.T)
    assert abs(expected - 255 * stored).mean() > 3
    assert abs(shown(tmp_path, named(kind, 12)) - expected).mean() < 0.5


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("pixels", "profile"), [(GREY, LIGHT), (PHOTO, WIDE)])
def test_colours_are_converted_before_they_are_laid_on_white(tmp_path, pixels, profile, bits):
    faded, cover = np.dstack([pixels, GREY[::-1]]), GREY[::-1, :, None] / 255
    expected = np.atleast_3d(icc.shown(pixels / 255, GAMMA)) * cover + 255 * (1 - cover)
    read = shown(tmp_path, png(faded if bits == 8 else deep(faded, 16), iccp(profile)))
    assert abs(np.atleast_3d(read) - expected).mean() < 0.6


@pytest.mark.parametrize("profile", [profiles.SRGB, WIDE[:150], b"junk", LIGHT, icc.cmyk()])
@pytest.mark.parametrize("name", ["png", "png, 16 bits", "tiff"])
def test_srgb_and_useless_profiles_change_nothing(tmp_path, name, profile):
    assert_array_equal(shown(tmp_path, WRITERS[name](PHOTO, profile)), PHOTO)


@given(st.integers(0, len(WIDE) - 1), st.integers(0, 255), st.sampled_from(["png", "png, 16 bits"]))
def test_a_damaged_profile_never_costs_the_image(tmp_path_factory, place, value, name):
    damaged = WIDE[:place] + bytes([value]) + WIDE[place + 1 :]
    read = shown(tmp_path_factory.mktemp("one"), WRITERS[name](PHOTO, damaged))
    assert read.shape == PHOTO.shape


def test_files_with_one_profile_share_its_transform(tmp_path, monkeypatch):
    built, build = [], profiles.ImageCms.buildTransform
    monkeypatch.setattr(
        profiles.ImageCms, "buildTransform", lambda *given: built.append(1) or build(*given)
    )
    for number in range(3):
        shown(tmp_path, jpeg(PHOTO + number, icc.rgb(1.9)))
    assert len(built) == 1


def test_pillows_images_are_converted_and_keep_their_profile():
    image = Image.open(io.BytesIO(png(PHOTO, iccp(WIDE))))
    assert abs(as_images([image])[0] - icc.shown(PHOTO / 255, GAMMA)).mean() < 0.5
    assert image.info["icc_profile"] == WIDE
