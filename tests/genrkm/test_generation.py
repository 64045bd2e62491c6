import numpy as np
from numpy.testing import assert_allclose

from rkm.genrkm.generation import fit_sampler, traversal

RNG = np.random.default_rng(0)
TWO_BLOBS = 1e-3 * np.vstack([RNG.normal(-5, 1, (600, 2)), RNG.normal(5, 1, (200, 2))])


def draw(name):
    return fit_sampler(TWO_BLOBS, name).sample(100_000, np.random.default_rng(0)) * 1e3


def test_the_gaussian_has_the_codes_moments():
    assert_allclose(draw("gaussian").mean(0), 1e3 * TWO_BLOBS.mean(0), atol=0.05)
    assert_allclose(np.cov(draw("gaussian").T), 1e6 * np.cov(TWO_BLOBS.T), rtol=0.02)


def test_only_the_mixture_leaves_the_gap_empty():
    assert (abs(draw("gaussian")[:, 0]) < 1).mean() > 0.1
    assert (abs(draw("mixture")[:, 0]) < 1).mean() < 0.002
    assert_allclose((draw("mixture")[:, 0] > 0).mean(), 0.25, atol=0.01)


def test_a_traversal_moves_one_axis_within_the_data():
    paths = np.array([traversal(TWO_BLOBS, axis, steps=5) for axis in range(2)])
    assert paths.shape == (2, 5, 2)
    assert np.array_equal(np.ptp(paths, axis=1) > 0, np.eye(2, dtype=bool))
    assert TWO_BLOBS.min() < paths.min() < paths.max() < TWO_BLOBS.max()
