import io
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images

from rkm.io import decoding
from rkm.io.arrays import as_images
from rkm.io.formats.errors import Unreadable
from rkm.io.resizing import read_images
from rkm.io.sources import as_image_set
from rkm.scan.scales import read_overview, read_scales
from tests.io import encodings
from tests.io.encodings import ENCODINGS, chunk, deep, exif, pillow, png, tiff

PHOTO = np.ascontiguousarray(load_sample_images().images[1][100:340:5, 100:500:5])
GREY = np.asarray(Image.fromarray(PHOTO).convert("L"))


def shown(folder, content, name="a.png"):
    (folder / name).write_bytes(content)
    with decoding.own_limits(), decoding.decoded(folder / name) as (image, _, _):
        assert decoding.header(folder / name).size == image.size[::-1]
        return np.asarray(image)


@pytest.mark.parametrize("encoding", ENCODINGS)
@settings(max_examples=4)
@given(st.integers(0, 99), st.integers(8, 40), st.integers(8, 40), st.booleans())
def test_every_encoding_gives_the_same_pixels(tmp_path_factory, encoding, seed, high, wide, colour):
    pixels = np.random.default_rng(seed).integers(0, 256, (high, wide, 3)[: 2 + colour], np.uint8)
    folder = tmp_path_factory.mktemp("one")
    (folder / "image").write_bytes(ENCODINGS[encoding](pixels))
    collection = read_images(folder)
    assert collection.resized == 0
    assert_array_equal(collection.images[0], np.atleast_3d(pixels))
    as_image_set(folder).copy(0, folder / "copy")
    assert_array_equal(read_images(folder).images[0], np.atleast_3d(pixels))


@pytest.mark.parametrize("pixels", [GREY, PHOTO], ids=["grey", "colour"])
def test_deep_transparency_is_that_of_the_8_bit_twin(tmp_path, pixels):
    clear = np.atleast_1d(pixels[3, 3])
    keyed = shown(tmp_path, png(pixels, chunk(b"tRNS", clear.astype(">u2").tobytes())))
    assert keyed[3, 3].tolist() == [255] * 3
    twin = png(deep(pixels, 16), chunk(b"tRNS", deep(clear, 16).astype(">u2").tobytes()))
    assert (np.atleast_3d(shown(tmp_path, twin)) == keyed).all()
    faded, alpha = np.dstack([pixels, GREY[::-1]]), GREY[::-1, :, None] / 255
    kind = {"photometric": encodings.meaning(pixels)}
    for content in (
        png(deep(faded, 16)),
        tiff(faded / np.float32(255), extrasamples=["unassalpha"], **kind),
        tiff(
            np.dstack([faded[..., :-1] * alpha / 255, alpha]), extrasamples=["assocalpha"], **kind
        ),
    ):
        ours = np.atleast_3d(shown(tmp_path, content)).astype(int)
        assert abs(ours - shown(tmp_path, png(faded))).max() <= 1


def test_deep_inks_and_inverted_greys(tmp_path):
    inks = np.dstack([255 - PHOTO, np.zeros_like(GREY)])
    assert_array_equal(shown(tmp_path, tiff(deep(inks, 16), photometric="separated")), PHOTO)
    assert_array_equal(shown(tmp_path, tiff(deep(255 - GREY, 16), photometric="miniswhite")), GREY)


def test_a_set_has_one_scale_which_is_announced_and_can_be_set(tmp_path):
    for index in range(40):
        (tmp_path / f"{index:02}.png").write_bytes(png(deep(GREY if index == 1 else GREY // 4, 12)))
    collection = read_images(tmp_path, 80)
    assert_array_equal(collection.images[:2, ..., 0], [GREY // 4, GREY])
    assert collection.warnings() == as_image_set(tmp_path).notes
    assert "read as 12-bit data" in collection.warnings()[0]
    assert (collection.bit_depth, read_images(tmp_path, bit_depth=12).warnings()) == (12, [])
    assert "clips 1 of them" in read_images(tmp_path, bit_depth=10).warnings()[0]
    crushed = read_images(tmp_path, bit_depth=16)
    assert (crushed.images.max() < 17, "brightens" in crushed.warnings()[0]) == (True, True)
    assert len({as_image_set(tmp_path, bits).identity(0) for bits in (None, 12, 16)}) == 2


def read_at_own_size(folder, files, **options):
    for number, content in enumerate(files):
        (folder / f"{number:03}.png").write_bytes(content)
    return read_images(folder, 80, **options).images[..., 0].astype(int)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("given", [None, 12])
def test_a_dark_png_with_significant_bits_stays_dark(tmp_path, bits, given):
    dark = GREY // 5
    scaled = np.rint(deep(dark, bits) * (65535 / (2**bits - 1))).astype(np.uint16)
    content = png(scaled, chunk(b"sBIT", bytes([bits])))
    assert_array_equal(read_at_own_size(tmp_path, [content], bit_depth=given), [dark])


@pytest.mark.parametrize(
    "tag",
    [{"description": encodings.OME, "metadata": None}, {"extratags": [(281, "H", 1, 1023, True)]}],
)
def test_a_tag_that_some_files_pass_holds_for_none(tmp_path, tag):
    images = [GREY, GREY // 80]
    files = [tiff(deep(image, 10) << 6, **tag) for image in images]
    assert abs(read_at_own_size(tmp_path, files) - images).max() <= 1


@pytest.mark.parametrize("count", [1, 70])
def test_a_true_tag_holds_among_files_of_the_full_range(tmp_path, count):
    full, tagged = png(deep(GREY, 16) | 1), ENCODINGS["tiff, OME"](GREY)
    assert (read_at_own_size(tmp_path, [full, tagged, *[full] * count]) == GREY).all()


def test_a_dark_file_among_widened_ones_stays_dark(tmp_path):
    files = [png(deep(GREY, 16)), png(deep(GREY // 2, 16)), png(deep(GREY // 20, 16) + 3)]
    assert_array_equal(read_at_own_size(tmp_path, files), [GREY, GREY // 2, GREY // 20])


def test_a_flat_frame_is_not_taken_for_a_widened_one(tmp_path):
    files = [png(deep(GREY, 12)), png(deep(GREY, 12)), png(np.full(GREY.shape, 8 * 257, "u2"))]
    assert (read_at_own_size(tmp_path, files)[2] == 128).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("bad", [(282, 2, 3, b"72"), (271, 5, 1, b"\xff" * 4), (34665, 2, 1, b"")])
def test_a_bad_tag_costs_neither_the_pixels_nor_the_turn(tmp_path, orientation, bad):
    turn = 274, 3, 1, bytes([orientation])
    expected = ImageOps.exif_transpose(
        Image.open(io.BytesIO(pillow(PHOTO, "JPEG", exif=exif(turn))))
    )
    corrupted = pillow(PHOTO, "JPEG", exif=exif(turn, bad, (296, 3, 1, b"\2")))
    assert_array_equal(shown(tmp_path, corrupted), expected)


@pytest.mark.parametrize(
    "segment", [b"\xe0\0\7JFIF\0", b"\xe2\0\x0eICC_PROFILE\0", b"\xee\0\7Adobe"]
)
def test_a_jpeg_with_a_stump_of_a_segment(tmp_path, segment):
    whole = pillow(np.rot90(PHOTO), "JPEG", exif=exif((274, 3, 1, b"\6")))
    stumped = whole[:2] + b"\xff" + segment + whole[2:]
    assert_array_equal(shown(tmp_path, stumped), shown(tmp_path, whole))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(tmp_path, options):
    whole = pillow(PHOTO, "JPEG", quality=90, **options)
    for lost in (1, 2):
        assert_array_equal(shown(tmp_path, whole[:-lost]), shown(tmp_path, whole))
    for lost in (6, 20, 200, len(whole) // 2, len(whole) - whole.rfind(b"\xff\xda")):
        with pytest.raises(Unreadable, match=r"damaged"):
            shown(tmp_path, whole[:-lost])


@pytest.mark.parametrize("name", ["a.HEIC", "a.hif", "a.jpg"])
def test_heic_is_read_upright_or_names_its_package(tmp_path, monkeypatch, name):
    stored = pillow_heif.from_pillow(Image.fromarray(np.rot90(PHOTO)))
    file = io.BytesIO()
    stored.save(file, quality=-1, chroma=444, exif=exif((274, 3, 1, b"\6")))
    assert abs(shown(tmp_path, file.getvalue(), name).astype(int) - PHOTO).max() <= 3
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(Unreadable, match="pip install pillow-heif"):
        shown(tmp_path, file.getvalue(), name)


def odd_bmp(offset, value):
    whole = bytearray(pillow(PHOTO, "BMP"))
    struct.pack_into("<H", whole, offset, value)
    return bytes(whole)


FIVE = np.dstack([PHOTO, GREY, GREY])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (tiff(FIVE, photometric="minisblack", planarconfig="contig"), "has 5 bands"),
        (tiff(FIVE, photometric="rgb", extrasamples=[0, 0]), "has 5 bands"),
        (tiff(encodings.planes(deep(FIVE, 16)), photometric=1, planarconfig=2), "has 5 bands"),
        (tiff(FIVE / 255, photometric="minisblack"), "has 5 bands"),
        (tiff(deep(GREY, 16), photometric="cfa"), "stored as CFA"),
        (tiff(GREY.astype(np.int16) - 200), "negative"),
        (tiff(GREY).replace(b"\3\1\3\0\1\0\0\0\1\0", b"\3\1\3\0\1\0\0\0\x29\x80"), "not supported"),
        (odd_bmp(28, 64), "not supported"),
        (odd_bmp(30, 5), "not supported"),
        (bytes(encodings.imagecodecs.jpeg8_encode(deep(GREY, 12), bitspersample=12)), "not supp"),
        (tiff(deep(GREY, 16))[:900], "damaged"),
        (png(GREY)[:20], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_the_true_one(tmp_path, content, cause):
    with pytest.raises(Unreadable, match=cause):
        shown(tmp_path, content)


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_an_image_too_large_for_the_memory_is_not_called_damaged(tmp_path):
    (tmp_path / "small.png").write_bytes(png(GREY))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 15_000, 15_000, 8, 2, 0, 0, 0))
    (tmp_path / "large.png").write_bytes(png(PHOTO)[:8] + header + png(PHOTO)[33:])
    code = (
        "import pathlib, psutil, resource, sys; from rkm.io import decoding;"
        "cap = psutil.Process().memory_info().vms + 300_000_000;"
        "resource.setrlimit(resource.RLIMIT_AS, (cap, cap));"
        "decoding.Image.MAX_IMAGE_PIXELS = None;"
        "decoding.decoded(pathlib.Path(sys.argv[1])).__enter__()"
    )
    command = [sys.executable, "-c", code, tmp_path / "large.png"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "Unreadable: there is too little memory" in result.stderr


@given(
    st.sampled_from(list(ENCODINGS)), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)))
)
def test_a_mutated_file_gives_pixels_or_one_line(tmp_path_factory, encoding, changes):
    content = bytearray(ENCODINGS[encoding](PHOTO[:16, :16]))
    for place, value in changes[:3]:
        content[place % len(content)] = value
    folder = tmp_path_factory.mktemp("one")
    (folder / "a.png").write_bytes(content)
    (folder / "b.png").write_bytes(png(PHOTO))
    collection = read_images(folder, 16)
    assert sorted([*collection.names, *collection.unreadable]) == ["a.png", "b.png"]
    assert all("\n" not in cause and "()" not in cause for cause in collection.unreadable.values())


def test_pillows_images_count_by_their_colours():
    colour = Image.fromarray(PHOTO)
    palette = colour.quantize(32)
    assert_array_equal(as_images([palette] * 2)[1], palette.convert("RGB"))
    mixed = as_images((colour.convert("CMYK"), colour, colour.convert("L")))
    assert_array_equal(mixed, [PHOTO, PHOTO, np.dstack([GREY] * 3)])
    assert as_images([colour.convert("RGBA")]).shape[3] == 4


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpegs_quick_overview_is_all_but_the_scans(tmp_path, orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    photo = Image.fromarray(load_sample_images().images[0]).resize((4000, 2668))
    photo.save(tmp_path / "large.jpg", exif=tags)
    with decoding.decoded(tmp_path / "large.jpg", None, 640) as (image, size, _):
        assert (max(image.size), max(size)) == (1000, 4000)
    images = as_image_set(tmp_path)
    quick, full = (
        np.asarray(x, float) for x in (read_overview(images, 0), read_scales(images, 0)[0][0])
    )
    assert np.abs(quick - full).mean() < 2
