import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import norm

from rkm.corruptions import CORRUPTIONS
from rkm.experiments.contamination import contaminate, corrupt, mix, plant
from rkm.experiments.datasets.folder import list_originals, write_originals
from rkm.utils import plugins
from rkm.utils.errors import RKMError
from stages.support.schema import REPLACING_KINDS


def corrupted(kind, level, strength=1):
    images = np.full((200, 28, 28, 1), level, np.uint8)
    return corrupt(images, kind, np.random.default_rng(0), strength=strength)


@pytest.mark.parametrize("kind", [*CORRUPTIONS.arrays, "mixed", "blur+dark"])
@given(fraction=st.floats(0, 1), colours=st.sampled_from([1, 3]), seed=st.integers(0, 99))
def test_exactly_the_masked_images_change(kind, fraction, colours, seed):
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 255, (20, 13, 16, colours), np.uint8)
    original = images.copy()
    dirty, mask = contaminate(images, kind, fraction, rng)
    assert mask.sum() == round(20 * fraction)
    assert np.array_equal((dirty != images).any((1, 2, 3)), mask)
    assert np.array_equal(images, original)


def test_noise_has_mean_and_deviation_one_half_before_clipping():
    pixels = corrupted("noise", 0)
    assert np.median(pixels) == pytest.approx(127.5, abs=2)
    assert (pixels == 0).mean() == pytest.approx(norm.cdf(-1), abs=0.005)
    assert (pixels == 255).mean() == pytest.approx(norm.cdf(-1), abs=0.005)


def test_the_other_kinds_have_their_stated_strength():
    assert (corrupted("mild", 128) / 255).std() == pytest.approx(0.2, abs=0.005)
    assert (corrupted("salt_pepper", 128) != 128).mean() == pytest.approx(0.1, abs=0.005)
    assert (corrupted("invert", 55) == 200).all()
    assert ((corrupted("patch", 0) == 255).sum((1, 2, 3)) == 100).all()


@pytest.mark.parametrize("kind", [*CORRUPTIONS.arrays, "foreign", "mixed"])
def test_more_strength_does_more_damage_to_the_same_images(kind, mnist):
    images, others = mnist[0][:60], mnist[0][60:120]
    strengths = [0.25, 0.5, 1] if kind in REPLACING_KINDS else [0.25, 0.5, 1, 2]
    found = [plant(images, kind, 0.5, np.random.default_rng(0), others, None, s) for s in strengths]
    errors = [np.square(each.images - images.astype(float)).mean() for each in found]
    assert errors == sorted(errors)
    assert 0 < 1.5 * errors[0] < errors[-1]
    assert all(np.array_equal(each.mask, found[0].mask) for each in found)


@given(st.sampled_from(list(CORRUPTIONS.arrays)), st.floats(0, 10, exclude_min=True))
def test_any_strength_suits_the_smallest_images(kind, strength):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 255, (3, 8, 9, 3), np.uint8)
    assert corrupt(images, kind, rng, strength=strength).shape == images.shape


def test_a_strength_scales_each_kinds_own_measure():
    assert (corrupted("mild", 128, 0.5) / 255).std() == pytest.approx(0.1, abs=0.005)
    assert (corrupted("salt_pepper", 128, 3) != 128).mean() == pytest.approx(0.3, abs=0.005)
    assert (corrupted("invert", 0, 0.2) == 51).all()
    assert ((corrupted("patch", 0, 0.5) == 255).sum((1, 2, 3)) == 25).all()
    assert (corrupted("streaks", 0, 2.5).any(1).sum((1, 2)) == 5).all()


def test_a_users_corruption_and_a_foreign_image_fade_in_at_both_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "load", lambda group, name: lambda images, rng: images + 0.2)
    small, large = (np.full((8, side, side, 1), 10, np.uint8) for side in (8, 20))
    rng = np.random.default_rng(0)
    planted = plant(small, "haze+foreign", 0.5, rng, small + 200, strength=0.4)
    write_originals(tmp_path, large, planted, np.full((8, 12, 15, 3), 210, np.uint8), rng)
    levels = [Image.open(path).getpixel((19, 19)) for path in list_originals(tmp_path)]
    assert levels == planted.images[:, 0, 0, 0].tolist()
    assert sorted(levels) == [10, 10, 10, 10, 30, 30, 90, 90]


def test_blur_spreads_a_line_by_two_pixels_within_its_own_image():
    images = np.zeros((2, 21, 21, 1), np.uint8)
    images[0, 10] = 255
    blurred = corrupt(images, "blur", np.random.default_rng(0))
    variance = np.average((np.arange(21) - 10) ** 2, weights=blurred[0, :, 0, 0])
    assert variance == pytest.approx(4, abs=0.2)
    assert not blurred[1].any()


def test_joined_kinds_share_the_corrupted_images_evenly():
    images, foreign = np.full((100, 8, 8, 1), 10, np.uint8), np.full((20, 8, 8, 1), 99, np.uint8)
    dirty, _ = contaminate(images, "invert+foreign", 0.3, np.random.default_rng(0), foreign)
    levels, counts = np.unique(dirty[:, 0, 0, 0], return_counts=True)
    assert dict(zip(levels, counts, strict=True)) == {10: 70, 99: 15, 245: 15}
    with pytest.raises(RKMError, match="needs 30 foreign images"):
        contaminate(images, "foreign", 0.3, np.random.default_rng(0), foreign)


def test_a_users_corruption_gets_its_parameter_at_both_sizes(tmp_path, monkeypatch):
    def fog(images, rng, level=1.0):
        return np.full_like(images, level)

    monkeypatch.setattr(plugins, "load", lambda group, name: fog)
    small, large = (np.full((8, side, side, 1), 10, np.uint8) for side in (8, 20))
    rng = np.random.default_rng(0)
    planted = plant(small, "fog+invert", 0.5, rng, params={"level": 0.2})
    write_originals(tmp_path, large, planted, None, rng)
    levels = [Image.open(path).getpixel((19, 19)) for path in list_originals(tmp_path)]
    assert levels == planted.images[:, 0, 0, 0].tolist()
    assert sorted(levels) == [10, 10, 10, 10, 51, 51, 245, 245]
    with pytest.raises(RKMError, match="kind_params has 'level'"):
        plant(small, "invert", 0.5, rng, params={"level": 0.2})


def mixed(size, fraction):
    """From clean images numbered 0 to 99 and outliers numbered 100 to 149."""
    clean, outliers = np.split(np.arange(150, dtype=np.uint8).reshape(-1, 1, 1, 1), [100])
    return mix(clean, outliers, size, fraction, np.random.default_rng(0))


@pytest.mark.parametrize(("size", "fraction", "bad"), [(120, 0.2, 24), (100, 0, 0), (50, 1, 50)])
def test_mix_takes_each_image_at_most_once_and_marks_the_outliers(size, fraction, bad):
    images, mask = mixed(size, fraction)
    assert (images.shape, images.dtype, mask.sum()) == ((size, 1, 1, 1), np.uint8, bad)
    assert len(np.unique(images)) == size
    assert np.array_equal(images.ravel() >= 100, mask)


def test_a_faint_outlier_shows_no_clean_image_that_was_left_out():
    clean = np.arange(100, dtype=np.uint8).reshape(-1, 1, 1, 1) * 2
    outliers = np.zeros_like(clean)
    images, mask = mix(clean, outliers, 20, 0.5, np.random.default_rng(0), strength=0.5)
    assert images[mask].any()
    assert set(2 * images[mask].ravel()) <= set(images[~mask].ravel())


def test_mix_leaves_no_order():
    images, _ = mixed(140, 0.3)
    assert abs(np.corrcoef(images.ravel(), np.arange(140))[0, 1]) < 0.2


def test_mix_says_which_images_run_short():
    with pytest.raises(RKMError, match="need 108 clean images, but the set has 100"):
        mixed(120, 0.1)
    with pytest.raises(RKMError, match="need 60 outliers, but the set has 50"):
        mixed(120, 0.5)
