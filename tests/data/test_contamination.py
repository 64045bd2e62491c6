import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from rkm.data.contamination import contaminate, spoil
from rkm.data.kinds import KINDS
from rkm.errors import RKMError


def spoiled(kind, level):
    return spoil(np.full((200, 28, 28, 1), level, np.uint8), kind, np.random.default_rng(0))


@pytest.mark.parametrize("kind", [*KINDS, "mixed", "blur+dark"])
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
    pixels = spoiled("noise", 0)
    assert np.median(pixels) == pytest.approx(127.5, abs=2)
    assert (pixels == 0).mean() == pytest.approx(norm.cdf(-1), abs=0.005)
    assert (pixels == 255).mean() == pytest.approx(norm.cdf(-1), abs=0.005)


def test_the_other_kinds_have_their_stated_strength():
    assert (spoiled("mild", 128) / 255).std() == pytest.approx(0.2, abs=0.005)
    assert (spoiled("salt_pepper", 128) != 128).mean() == pytest.approx(0.1, abs=0.005)
    assert (spoiled("invert", 55) == 200).all()
    assert ((spoiled("patch", 0) == 255).sum((1, 2, 3)) == 100).all()


def test_blur_spreads_a_line_by_two_pixels_within_its_own_image():
    images = np.zeros((2, 21, 21, 1), np.uint8)
    images[0, 10] = 255
    blurred = spoil(images, "blur", np.random.default_rng(0))
    variance = np.average((np.arange(21) - 10) ** 2, weights=blurred[0, :, 0, 0])
    assert variance == pytest.approx(4, abs=0.2)
    assert not blurred[1].any()


def test_joined_kinds_share_the_spoiled_images_evenly():
    images, foreign = np.full((100, 8, 8, 1), 10, np.uint8), np.full((20, 8, 8, 1), 99, np.uint8)
    dirty, _ = contaminate(images, "invert+foreign", 0.3, np.random.default_rng(0), foreign)
    levels, counts = np.unique(dirty[:, 0, 0, 0], return_counts=True)
    assert dict(zip(levels, counts, strict=True)) == {10: 70, 99: 15, 245: 15}
    with pytest.raises(RKMError, match="needs 30 foreign images"):
        contaminate(images, "foreign", 0.3, np.random.default_rng(0), foreign)
