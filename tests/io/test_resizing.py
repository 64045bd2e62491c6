import os
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.datasets import load_sample_images

from rkm.io.resizing import choose_size, read_images
from rkm.utils.errors import RKMError

COLOUR = load_sample_images().images[1][100:340:10, 100:500:10]  # 24 high, 40 wide
GREY = np.asarray(Image.fromarray(COLOUR).convert("L"))


def save(path, pixels, mode=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(path, **options)


@pytest.mark.parametrize(
    ("name", "pixels", "mode"),
    [
        *((f"a.{suffix}", GREY, None) for suffix in ("png", "PNG", "bmp", "tif", "gif", "pgm")),
        *(("a.png", GREY, mode) for mode in ("RGB", "RGBA", "LA", "P")),
        ("a.tif", GREY, "CMYK"),
        *((f"a.{suffix}", GREY * np.uint16(257), None) for suffix in ("png", "tif", "pgm")),
        ("a.tif", (GREY * np.uint16(257)).astype(">u2"), None),
        ("a.tif", GREY / np.float32(255), None),
        ("sub folder/é, ü & 名.Png", GREY, None),
    ],
)
def test_every_way_to_save_grey_gives_the_same_pixels(tmp_path, name, pixels, mode):
    save(tmp_path / name, pixels, mode)
    collection = read_images(tmp_path)
    assert (collection.names, collection.warnings()) == ([name], [])
    assert_array_equal(collection.images, GREY[None, :, :, None])


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg_colours(tmp_path, mode):
    save(tmp_path / "a.JPG", COLOUR, mode, quality=100, subsampling=0)
    assert np.abs(read_images(tmp_path).images[0].astype(int) - COLOUR).max() <= 4


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
@pytest.mark.parametrize(("tag", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied_once(tmp_path, suffix, tag, turns):
    exif = Image.Exif()
    exif[0x0112] = tag
    options = {"webp": {"lossless": True}, "jpg": {"quality": 100}}.get(suffix, {})
    save(tmp_path / f"a.{suffix}", np.rot90(GREY, turns), exif=exif, **options)
    collection = read_images(tmp_path)
    assert collection.resized == 0
    assert np.abs(collection.images[0, :, :, 0].astype(int) - GREY).max() <= 2 * (suffix == "jpg")


def test_what_lies_under_transparency_does_not_show(tmp_path):
    alpha = np.where(GREY > 100, 255, 0).astype(np.uint8)
    save(tmp_path / "a.png", np.dstack([COLOUR, alpha]))
    save(tmp_path / "b.png", np.where(alpha, GREY, 7).astype(np.uint8), "P", transparency=7)
    first, second = read_images(tmp_path).images
    assert_array_equal(first, np.where(alpha[..., None], COLOUR, 255))
    assert_array_equal(second[..., 0], np.where(alpha, GREY, 255))


def test_mixed_sizes_and_colours_meet_at_the_median(tmp_path):
    save(tmp_path / "a.png", GREY)
    save(tmp_path / "b.png", COLOUR)
    save(tmp_path / "c.jpg", COLOUR.repeat(40, 0).repeat(30, 1), quality=100)
    collection = read_images(tmp_path)
    assert collection.describe() == "3 images as 40×24 colour (1 stretched to that size)"
    assert (
        np.abs(collection.images[2].astype(int) - COLOUR).mean() < 8
    )  # bicubic softens the blocks
    as_grey = read_images(tmp_path, shape=(24, 40, 1))
    assert_array_equal(as_grey.images[0], as_grey.images[1])
    assert as_grey.notes == ["Turned 2 colour images grey, like the model."]


@given(
    st.lists(st.tuples(st.integers(1, 9999), st.integers(1, 9999)), min_size=1), st.integers(8, 256)
)
def test_the_chosen_size_is_always_one_that_trains(sizes, side):
    assert 8 <= min(choose_size(sizes, side)) <= max(choose_size(sizes, side)) == side
    assert 8 <= min(choose_size(sizes, None)) <= max(choose_size(sizes, None)) <= 64


def test_bad_files_are_listed_with_their_cause_and_stop_nothing(tmp_path):
    save(tmp_path / "good.png", COLOUR)
    save(tmp_path / "no suffix", COLOUR, format="JPEG")
    whole = (tmp_path / "good.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + whole[24:29]
    files = {
        "empty.png": b"",
        "page.jpg": b"<html>404</html>",
        "cut.png": whole[:500],
        "cut.jpg": (tmp_path / "no suffix").read_bytes()[:-200],
        "camera.CR3": b"\0\0\0\x18ftypcrx ",
        "huge.png": whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:],
        "notes.txt": b"hello",
        "._good.png": b"\0\5\26\7",
        ".DS_Store": b"",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    save(tmp_path / ".thumbnails/a.png", GREY)
    save(tmp_path / "nan.tif", np.full((8, 8), np.nan, np.float32))
    save(tmp_path / "range.tif", GREY.astype(np.float32))
    save(tmp_path / "int.tif", GREY.astype(np.int32))
    save(tmp_path / "pages.tif", GREY, save_all=True, append_images=[Image.fromarray(GREY)])
    (tmp_path / "link.png").symlink_to("gone.png")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.png")

    collection = read_images(tmp_path)
    assert collection.names == ["good.png", "no suffix", "pages.tif"]
    causes = {
        **{"empty.png": "empty", "page.jpg": "no image", "camera.CR3": "convert it"},
        **{"cut.png": "damaged", "cut.jpg": "damaged", "huge.png": "250 megapixels"},
        **{"nan.tif": "NaN", "range.tif": "scale them", "int.tif": "8 or 16 bits"},
        "link.png": "No such file",
    }
    assert collection.unreadable.keys() == causes.keys()
    assert all(cause in collection.unreadable[name] for name, cause in causes.items())
    warnings = " ".join(collection.warnings())
    assert all(text in warnings for text in ("10 unreadable", "2 non-image", "first frame of 1"))
    assert Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("side", [None, 16])
def test_arrays_equal_the_same_images_in_a_folder(tmp_path, side):
    images = np.stack([COLOUR, COLOUR[::-1]])
    for index, image in enumerate(images):
        save(tmp_path / f"folder/{index}.png", image)
    np.save(tmp_path / "a.npy", images)
    np.savez(tmp_path / "b.npz", images / 255)
    np.savez_compressed(tmp_path / "c.npz", labels=[1, 2], images=images)
    for name in ("a.npy", "b.npz", "c.npz"):
        expected = read_images(tmp_path / "folder", side).images
        assert_array_equal(read_images(tmp_path / name, side).images, expected)


def test_bad_sources_are_refused(tmp_path):
    np.savez(tmp_path / "two.npz", x_train=GREY[None], x_test=GREY[None])
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "two.npz").read_bytes()[:300])
    (tmp_path / "empty").mkdir()
    save(tmp_path / "one.png", GREY)
    for name, message in {
        "two.npz": "x_train.*Name the one",
        "objects.npy": "Python objects",
        "cut.npz": "damaged",
        "empty": "holds no image",
        "one.png": "give their folder",
        "absent": "does not exist",
    }.items():
        with pytest.raises(RKMError, match=message):
            read_images(tmp_path / name)
