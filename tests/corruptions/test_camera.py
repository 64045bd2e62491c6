import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rkm.corruptions.camera import camera_noise, demosaiced

BAYER = np.tile(np.eye(3)[[[0, 1], [1, 2]]], (4, 4, 1))


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(8, 40), st.integers(8, 40), st.sampled_from([0, 0.4, 1]))
def test_noise_has_the_images_shape_and_unit_power(seed, height, width, grey):
    noise = camera_noise(np.full((height, width, 3), grey, "f"), np.random.default_rng(seed))
    assert noise.shape == (height, width, 3)
    assert np.square(noise).mean() == pytest.approx(1, rel=1e-4)


def test_noise_is_clumped_shared_by_the_colours_and_weak_in_the_highlights():
    ramp = np.broadcast_to(np.linspace(0, 1, 64, dtype="f")[:, None, None], (64, 32, 3))
    noise = np.array([camera_noise(ramp, np.random.default_rng(seed)) for seed in range(30)])
    assert np.corrcoef(noise[:, :, 1:].ravel(), noise[:, :, :-1].ravel())[0, 1] > 0.4
    assert np.corrcoef(noise[..., 0].ravel(), noise[..., 1].ravel())[0, 1] > 0.3
    assert noise[:, 8:24].std() > 1.5 * noise[:, -16:].std()


def test_bilinear_demosaicing_keeps_the_samples_and_averages_the_neighbours():
    mosaic = np.random.default_rng(0).random((8, 8))
    image = demosaiced(mosaic, BAYER, 0)
    assert image[2, 2, 0] == pytest.approx(mosaic[2, 2])
    assert image[2, 3, 0] == pytest.approx(mosaic[2, [2, 4]].mean())
    assert image[3, 3, 0] == pytest.approx(mosaic[2:5:2, 2:5:2].mean())


@given(st.floats(0, 1), st.tuples(*[st.floats(0, 1)] * 3))
def test_every_demosaicing_restores_a_flat_colour(sharing, colour):
    assert np.allclose(demosaiced(BAYER @ colour, BAYER, sharing), colour)
