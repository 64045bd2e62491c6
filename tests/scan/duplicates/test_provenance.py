import numpy as np
import pytest
from PIL import ExifTags, Image, ImageEnhance, ImageFilter, ImageOps
from scipy import ndimage
from sklearn.datasets import load_sample_image

from rkm.scan.duplicates.provenance import Luma, is_made_from

PHOTO = Image.fromarray(load_sample_image("flower.jpg")).resize((301, 203))


def by_splines(image, factor):
    """A filter that Pillow lacks."""
    zoom = factor, factor, 1
    values = ndimage.zoom(np.array(image, float), zoom, grid_mode=True, mode="reflect")
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


CHANGES = {
    "halved": lambda x: ImageOps.scale(x, 0.5),
    "a little smaller": lambda x: ImageOps.scale(x, 0.9, Image.Resampling.LANCZOS),
    "a little larger": lambda x: ImageOps.scale(x, 1.05),
    "enlarged": lambda x: ImageOps.scale(x, 1.25, Image.Resampling.LANCZOS),
    "enlarged by splines": lambda x: by_splines(x, 1.6),
    "in blocks": lambda x: ImageOps.scale(x, 2, Image.Resampling.NEAREST),
    "mirrored and enlarged": lambda x: ImageOps.scale(ImageOps.mirror(x), 1.5),
    "turned and halved": lambda x: ImageOps.scale(x.rotate(90, expand=True), 0.5),
    "cropped and enlarged": lambda x: ImageOps.crop(x, 15).resize((360, 240)),
    "brightened": lambda x: ImageEnhance.Brightness(x).enhance(1.2),
    "grey": ImageOps.grayscale,
}


def saved(image, path, **options):
    image.save(path, **options)
    return Luma.of_file(path, None)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("first", ["jpg", "png"])
@pytest.mark.parametrize("second", ["jpg", "png"])
def test_a_derived_file_is_told_from_its_source(tmp_path, change, first, second):
    path = tmp_path / f"source.{first}"
    source = saved(PHOTO, path, quality=80)
    copy = saved(CHANGES[change](Image.open(path)), tmp_path / f"copy.{second}", quality=92)
    assert not is_made_from(source, copy)
    assert is_made_from(copy, source)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("name", "quality"), [("a.png", 0), ("a.jpg", 97), ("a.jpg", 40)])
def test_a_recompression_is_told_however_its_source_was_turned(
    tmp_path, orientation, name, quality
):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    source = saved(PHOTO, tmp_path / "source.jpg", quality=75, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "source.jpg"))
    copy = saved(upright, tmp_path / name, quality=quality)
    assert is_made_from(copy, source)
    assert not is_made_from(source, copy)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_soft_original_is_no_enlargement_of_its_reduction(tmp_path, suffix):
    soft = PHOTO.filter(ImageFilter.GaussianBlur(2))
    path = tmp_path / f"source.{suffix}"
    source = saved(soft, path, quality=85)
    for factor in (0.3, 0.6):
        copy = saved(ImageOps.scale(Image.open(path), factor), tmp_path / f"a.{suffix}", quality=85)
        assert not is_made_from(source, copy)


def test_a_photo_is_no_crop_of_its_padded_copy():
    padded = ImageOps.scale(ImageOps.expand(PHOTO, (0, 15), "white"), 0.8)
    assert not is_made_from(Luma.of(PHOTO), Luma.of(padded))
