import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KDTree

from rkm.experiments.metrics import samples
from rkm.experiments.metrics.samples import Manifold, precision_and_recall


def scores(real, generated):
    return precision_and_recall(Manifold.of(real), Manifold.of(generated))


def covered(centres, points):
    radii = KDTree(centres).query(centres, 4)[0][:, 3]
    return len(set(np.concatenate(KDTree(points).query_radius(centres, radii)))) / len(points)


@given(st.integers(0, 1000), st.floats(0, 2))
def test_equal_to_range_queries_in_a_tree(seed, shift):
    rng = np.random.default_rng(seed)
    real, generated = rng.normal(size=(70, 4)), rng.normal(shift, 0.7, (45, 4))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples, "CHUNK", 16)
        assert scores(real, generated) == (covered(real, generated), covered(generated, real))


def test_a_dropped_mode_costs_recall_and_an_invented_one_precision():
    one, other, again = np.random.default_rng(0).normal(size=(3, 300, 2))
    both = np.r_[one, other + 50]
    assert scores(both, again) == pytest.approx((1, 0.5), abs=0.04)
    assert scores(again, both) == pytest.approx((0.5, 1), abs=0.04)


def test_copies_of_one_real_image_are_precise_and_cover_only_it():
    real = np.random.default_rng(0).normal(30, 1, (20, 512)).astype(np.float32)
    assert scores(real, real[[3] * 10]) == (1, 1 / 20)


def test_fewer_points_than_neighbours():
    assert scores(np.array([[0.0], [1]]), np.array([[1.9], [2.1]])) == (0.5, 0)
