import imagecodecs
import numpy as np
import pytest
import tifffile
import tifftools
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from rkm.io.formats.errors import Unreadable
from rkm.repair.rewriting import Original
from rkm.repair.stored_pixels import Unwritable
from tests.io import icc
from tests.io.encodings import chunk, png
from tests.io.test_profiles import COLOUR_ONLY, WRITERS, shown
from tests.photos import crops

PHOTO = crops(1, 48)[0][:37]
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">five stars</x:xmpmeta>'


def halved(source):
    original = Original.read(source)
    colours = original.colours()
    target = source.with_name(f"new {source.name}")
    original.write((colours / 2).astype(colours.dtype), target)
    return target


def photo_in(mode):
    image = Image.fromarray(PHOTO).convert(mode)
    if mode.endswith("A"):
        image.putalpha(Image.linear_gradient("L").resize(image.size).point(lambda v: max(v, 1)))
    return image


def values(path):
    with path.open("rb") as file, Image.open(file) as image:
        return np.atleast_3d(np.array(ImageOps.exif_transpose(image), float))


@pytest.mark.parametrize(
    ("suffix", "mode", "options", "error"),
    [
        *(("jpg", mode, {}, 2) for mode in ("L", "RGB", "CMYK")),
        ("jpg", "RGB", {"quality": 10, "progressive": True}, 2),
        ("jpg", "RGB", {"keep_rgb": True}, 2),
        *(("png", mode, {}, 0) for mode in ("L", "LA", "RGB", "RGBA")),
        *(("tif", mode, {}, 0) for mode in ("L", "LA", "RGB", "RGBA", "CMYK")),
        *(("tif", "RGB", {"compression": name}, 0) for name in ("tiff_lzw", "packbits")),
        ("tif", "RGB", {"compression": "jpeg"}, 1),
        ("webp", "RGBA", {"lossless": True}, 0),
        ("webp", "RGBA", {}, 3),
        *(("avif", mode, {}, 2) for mode in ("RGB", "RGBA")),
        *((suffix, "RGB", {}, 0) for suffix in ("bmp", "ppm", "jp2", "j2k", "tga")),
        ("tga", "RGBA", {}, 0),
    ],
)
def test_only_the_colours_change(tmp_path, suffix, mode, options, error):
    source = tmp_path / f"a.{suffix}"
    photo_in(mode).save(source, **options)
    target = halved(source)
    old, new, count = values(source), values(target), len(mode.removesuffix("A"))
    assert np.abs(new[..., :count] - old[..., :count] // 2).mean() <= error
    assert np.array_equal(new[..., count:], old[..., count:])
    with Image.open(source) as before, Image.open(target) as after:
        assert (after.format, after.mode) == (before.format, before.mode)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_metadata_and_orientation_stay(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Artist: "A photographer"})
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2020:01:02 03:04:05"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    text = PngImagePlugin.PngInfo()
    text.add_itxt("Title", "Été")
    extras = {"icc_profile": PROFILE, "xmp": XMP, "dpi": (300, 300), "comment": b"kept"}
    source = tmp_path / f"a.{suffix}"
    photo_in("RGB").save(source, exif=exif.tobytes(), pnginfo=text, **extras)
    target = halved(source)
    assert np.abs(values(target) - values(source) // 2).mean() < 3
    with Image.open(source) as before, Image.open(target) as after:
        for name in (*extras, "Title"):
            assert after.info.get(name) == before.info.get(name)
        kept = after.getexif()
        assert after.info["icc_profile"] == PROFILE
        assert kept.get(ExifTags.Base.Orientation, 1) == orientation
        assert kept[ExifTags.Base.Artist] == "A photographer"
        assert kept.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal].startswith("2020")
        assert kept.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "N"


def test_a_jpeg_keeps_segments_that_pillow_does_not_know(tmp_path):
    source = tmp_path / "a.jpg"
    photo_in("RGB").save(source)
    data, caption = source.read_bytes(), b"\xff\xed\x00\x0aCaption!"
    source.write_bytes(data[:20] + caption + data[20:])
    assert halved(source).read_bytes().startswith(data[:20] + caption)


@given(st.sampled_from([1, 2, 3, 4]), st.integers(1, 9), st.integers(1, 9), st.integers(0, 99))
def test_a_deep_png_keeps_all_its_bits(tmp_path_factory, channels, height, width, seed):
    samples = np.random.default_rng(seed).integers(1, 2**16, (height, width, channels), np.uint16)
    source = tmp_path_factory.mktemp("deep") / "a.png"
    source.write_bytes(imagecodecs.png_encode(samples))
    samples[..., : 1 if channels < 3 else 3] //= 2
    result = imagecodecs.png_decode(halved(source).read_bytes())
    assert np.array_equal(result.reshape(samples.shape), samples)


@pytest.mark.parametrize(
    "options",
    [
        *({}, {"byteorder": ">"}, {"compression": "zlib", "predictor": 2}),
        *({"tile": (16, 16)}, {"planarconfig": "separate"}),
    ],
)
def test_a_deep_tiff_keeps_all_its_bits_and_tags(tmp_path, options):
    samples = PHOTO.astype(np.uint16) * 256 + 77
    stored = samples.transpose(2, 0, 1) if "planarconfig" in options else samples
    private = [(65000, "s", 0, "exposure 12 ms", True)]
    source = tmp_path / "a.tif"
    tifffile.imwrite(source, stored, photometric="rgb", metadata=None, extratags=private, **options)
    target = halved(source)
    assert np.array_equal(tifffile.imread(target), samples // 2)
    assert tifftools.read_tiff(target)["ifds"][0]["tags"][65000]["data"] == "exposure 12 ms"


@pytest.mark.parametrize(
    ("suffix", "dtype"), [("tif", "f4"), ("tif", "u2"), ("pgm", "u2"), ("jp2", "u2")]
)
def test_deep_grey_stays_deep(tmp_path, suffix, dtype):
    grey = (PHOTO[..., 0] * (1 / 255 if dtype == "f4" else 256.0)).astype(dtype)
    source = tmp_path / f"a.{suffix}"
    Image.fromarray(grey).save(source)
    assert np.array_equal(values(halved(source))[..., 0], (grey / 2).astype(dtype))


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "tga"])
@pytest.mark.parametrize("entries", [4, 200])
def test_a_dithered_image_gets_every_colour_of_its_repair(tmp_path, suffix, entries):
    source, smooth = tmp_path / f"a.{suffix}", photo_in("RGB")
    smooth.quantize(palette=smooth.quantize(entries)).save(source)
    target = tmp_path / f"b.{suffix}"
    Original.read(source).write(PHOTO, target)
    assert np.array_equal(values(target), PHOTO)


def test_a_palettes_transparency_and_background_stay(tmp_path):
    image = photo_in("RGB").quantize(16)
    source = tmp_path / "a.png"
    image.save(source, transparency=bytes([0, 99]))
    data = source.read_bytes()
    start = data.index(b"IDAT") - 4
    source.write_bytes(data[:start] + chunk(b"bKGD", b"\5") + data[start:])
    target = halved(source)
    old, new = (np.array(Image.open(path).convert("RGBA")) for path in (source, target))
    assert set(np.unique(old[..., 3])) == {0, 99, 255}
    assert np.array_equal(old[..., 3], new[..., 3])
    assert np.array_equal(new[old[..., 3] > 0, :3], old[old[..., 3] > 0, :3] // 2)
    background = np.array(image.getpalette()[15:18], ">u2").tobytes()
    assert chunk(b"bKGD", background) in target.read_bytes()


def test_a_palette_of_greys_stays_grey(tmp_path):
    source = tmp_path / "a.png"
    photo_in("L").convert("RGB").quantize(8).save(source)
    assert Original.read(source).colours().shape[2] == 1
    assert np.ptp(values(halved(source)), axis=2).max() == 0


@pytest.mark.parametrize(
    "name",
    [
        "png",
        "png, bad text",
        "png, 16 bits",
        "tiff",
        "jpeg, no end",
        "jp2",
        "webp",
        "avif",
        "palette",
    ],
)
def test_unchanged_colours_look_the_same_under_the_files_profile(tmp_path, name):
    content = (WRITERS | COLOUR_ONLY)[name](PHOTO, icc.rgb(1.5))
    source = tmp_path / "source"
    source.write_bytes(content)
    original = Original.read(source)
    target = tmp_path / "target"
    original.write(original.colours(), target)
    assert abs(shown(tmp_path, target.read_bytes()) - shown(tmp_path, content)).mean() < 4


def test_a_dark_png_with_significant_bits_is_restored_as_dark(tmp_path):
    samples = PHOTO.astype(np.uint16) * 40
    source = tmp_path / "a.png"
    source.write_bytes(png(samples, chunk(b"sBIT", b"\x0e" * 3)))
    assert np.array_equal(Original.read(source, 14).colours(), samples)


def test_a_transparent_colour_covers_the_same_pixels(tmp_path):
    grey = np.arange(64, dtype=np.uint8).reshape(8, 8)
    source = tmp_path / "a.png"
    Image.fromarray(grey).save(source, transparency=10)
    assert np.array_equal(
        np.array(Image.open(halved(source)).convert("LA"))[..., 1] == 0, grey == 10
    )


def test_what_would_be_lost_is_refused(tmp_path):
    image, deep = photo_in("RGB"), PHOTO.astype(np.uint16) * 4
    image.save(tmp_path / "film.gif", save_all=True, append_images=[ImageOps.invert(image)])
    image.save(tmp_path / "pages.tif", save_all=True, append_images=[image])
    image.convert("1").save(tmp_path / "bits.png")
    image.convert("1").save(tmp_path / "bits.tif")
    (tmp_path / "deep.avif").write_bytes(imagecodecs.avif_encode(deep, bitspersample=10))
    (tmp_path / "deep.jp2").write_bytes(imagecodecs.jpeg2k_encode(deep))
    (tmp_path / "deep.ppm").write_bytes(b"P6 48 37 65535\n" + deep.astype(">u2").tobytes())
    for source in sorted(tmp_path.iterdir()):
        with pytest.raises(Unwritable, match="frames" if source.stem[0] in "fp" else "bit depth"):
            halved(source)


def test_12_bit_data_is_restored_at_its_brightness_and_stays_on_its_scale(tmp_path):
    values = PHOTO.astype(np.uint16) * 16
    source = tmp_path / "a.png"
    source.write_bytes(imagecodecs.png_encode(values))
    original = Original.read(source, 12)
    assert abs(original.colours() / 65535 - values / 4095).max() < 1e-4
    original.write(original.colours(), tmp_path / "b.png")
    assert np.array_equal(imagecodecs.imread(tmp_path / "b.png"), values)


def test_a_file_that_a_viewer_would_show_is_rewritten_or_left_for_a_true_reason(tmp_path):
    source = tmp_path / "a.jpg"
    photo_in("RGB").save(source)
    whole = Original.read(source).colours()
    source.write_bytes(source.read_bytes()[:-2])
    assert np.array_equal(Original.read(source).colours(), whole)
    source = tmp_path / "a.tif"
    tifffile.imwrite(source, PHOTO / np.float32(255), photometric="rgb")
    with pytest.raises(Unwritable, match="kind of TIFF"):
        Original.read(source)


def test_floats_beyond_the_range_are_not_clipped(tmp_path):
    source = tmp_path / "a.tif"
    Image.fromarray(PHOTO[..., 0].astype("f4")).save(source)
    with pytest.raises(Unreadable, match="0–1"):
        Original.read(source)
