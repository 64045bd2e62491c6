import io

import numpy as np
import pytest
from PIL import Image

from rkm.io import decoding
from rkm.review.page.gallery import THUMBNAIL_SIDE, Gallery
from rkm.review.reviewed_set import ReviewedSet
from tests.io import icc
from tests.io.encodings import deep, pillow, png
from tests.photos import crops

PHOTO = crops(1, 48)[0]


def gallery_of(root, files, bit_depth=None, recorded=None):
    folder = root / "images"
    folder.mkdir()
    lines = ["path,score,flagged,reason" + ",bit_depth" * bool(recorded)]
    for number, content in enumerate(files):
        (folder / f"{number}.png").write_bytes(content)
        lines.append(f"{number}.png,0,False," + f",{recorded}" * bool(recorded))
    (root / "scan.csv").write_text("\n".join(lines))
    return Gallery(ReviewedSet(folder, root / "scan.csv"), bit_depth)


def seen(gallery, row, side=THUMBNAIL_SIDE):
    image = Image.open(io.BytesIO(gallery.image(row, side).content))
    assert not image.info.get("icc_profile")
    return np.asarray(image, float)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("side", [THUMBNAIL_SIDE, None])
def test_a_dark_file_is_as_dark_as_its_set_makes_it(tmp_path, bits, side):
    gallery = gallery_of(tmp_path, [png(deep(x, bits) | 1) for x in (PHOTO // 20, PHOTO)])
    assert np.array_equal(seen(gallery, 0, side), PHOTO // 20)


@pytest.mark.parametrize(("given", "recorded"), [(None, 14), (14, 10)])
def test_the_option_outranks_the_table_and_that_the_set(tmp_path, given, recorded):
    gallery = gallery_of(tmp_path, [png(deep(PHOTO // 20, 14))], given, recorded)
    assert np.array_equal(seen(gallery, 0), PHOTO // 20)


def test_an_ordinary_set_is_not_searched_for_deep_files(tmp_path, monkeypatch):
    opened, reading = [], decoding.reading
    monkeypatch.setattr(decoding, "reading", lambda path: opened.append(path.name) or reading(path))
    gallery = gallery_of(tmp_path, [png(PHOTO)] * 3)
    assert gallery.image(1, THUMBNAIL_SIDE).content == png(PHOTO)
    assert opened == ["1.png"]


@pytest.mark.parametrize("side", [THUMBNAIL_SIDE, None])
def test_a_profile_is_applied_as_in_the_scan(tmp_path, side):
    gallery = gallery_of(tmp_path, [pillow(PHOTO, "PNG", icc_profile=icc.rgb(1.5))])
    assert abs(seen(gallery, 0, side) - icc.shown(PHOTO / 255, 1.5)).mean() < 0.5
