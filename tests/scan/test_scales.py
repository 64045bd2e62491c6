import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from rkm.corruptions import CORRUPTIONS
from rkm.scan.scales import MAX_SIDE, Scales
from rkm.scan.texture import echoes, texture, tones
from tests.photos import crops

PHOTO = Image.fromarray(crops(1, 120)[0])
SIDES = st.sampled_from([1, 7, 16, 17, 33, 100, 641, 1500])


@given(SIDES, SIDES, st.sampled_from(["RGB", "L", "flat"]), st.integers(0, 2**32))
def test_any_image_takes_any_damage_and_has_finite_measures(width, height, mode, seed):
    image = Image.new("RGB", (1, 1)) if mode == "flat" else PHOTO.convert(mode)
    scales = Scales.of(image.resize((width, min(height, 20_000 // width + 1))))
    for damage in CORRUPTIONS.photos.values():
        changed = scales.corrupted(damage, seed)
        assert [p.size for p in changed[:2]] == [p.size for p in scales[:2]]
    for each in (scales, changed):
        measures = np.concatenate([texture(each.close_up), tones(each.overview)])
        assert np.isfinite(measures.astype(np.float16)).all()


def test_a_grey_image_stays_grey():
    values = np.asarray(
        Scales.of(PHOTO.convert("L")).corrupted(CORRUPTIONS.photos["cast"], 0).overview
    )
    assert np.ptp(values, axis=2).max() == 0


def test_a_large_images_close_up_keeps_the_noise_that_shrinking_hides():
    noise = np.random.default_rng(0).normal(128, 20, (3000, 4000)).astype(np.uint8)
    overview, close_up, _ = Scales.of(Image.fromarray(noise))
    assert overview.size == (MAX_SIDE, MAX_SIDE * 3 // 4)
    assert np.std(overview) < 5
    assert np.std(close_up) == pytest.approx(20, rel=0.02)


def test_a_close_up_keeps_the_blocks_of_a_jpeg_in_step():
    file = io.BytesIO()
    PHOTO.resize((1999, 1333)).save(file, "JPEG", quality=5)
    close_up = np.array(Scales.of(Image.open(file)).close_up.convert("L"), float)
    by_phase = [abs(np.diff(close_up, axis=1))[:, phase::8].mean() for phase in range(8)]
    assert by_phase[7] > 3 * max(by_phase[:7])


def test_echoes_tell_blur_along_a_line_from_blur_all_round():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8))
    columns = slice(14, 18)  # the anisotropy of each band
    line, disc = (echoes(noise.filter(ImageFilter.BoxBlur(r)))[columns] for r in ((6, 0), (2, 2)))
    assert (line[1:] > 5 * disc[1:]).all()
