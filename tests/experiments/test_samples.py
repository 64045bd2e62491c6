from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.neighbors import KDTree

from rkm.experiments.metrics import samples
from rkm.experiments.metrics.samples import (
    Manifold,
    Moments,
    Reference,
    compare,
    frechet_distance,
    kernel_distance,
    precision_and_recall,
)

FEATURES = np.random.default_rng(0).normal(size=(60, 8))


def test_frechet_distance_in_closed_form():
    first = Moments(np.zeros(2), np.array([[2.0, 1], [1, 2]]))
    second = Moments(np.array([1.0, 2]), np.diag([1.0, 4]))
    assert frechet_distance(first, second) == pytest.approx(14 - 2 * np.sqrt(10 + 4 * np.sqrt(3)))


@given(st.integers(0, 1000))
def test_frechet_distance_equals_the_matrix_root_formula(seed):
    rng = np.random.default_rng(seed)
    a, b = (Moments.of(rng.normal(size=(60, 8)) @ rng.normal(size=(8, 8))) for _ in range(2))
    spread = a.covariance + b.covariance - 2 * sqrtm(a.covariance @ b.covariance).real
    expected = np.square(a.mean - b.mean).sum() + np.trace(spread)
    assert frechet_distance(a, b) == pytest.approx(expected, rel=1e-6)


@given(st.integers(0, 1000), st.floats(0, 3))
def test_a_shift_costs_its_square_with_fewer_samples_than_features(seed, shift):
    features = np.random.default_rng(seed).normal(size=(10, 40))
    distance = frechet_distance(Moments.of(features), Moments.of(features + shift))
    assert distance >= 0
    assert distance == pytest.approx(40 * shift**2, abs=1e-4)


@given(st.integers(0, 1000), st.integers(2, 40), st.integers(2, 40))
def test_kid_equals_the_sums_over_scikit_learns_kernel(seed, tests, count):
    rng = np.random.default_rng(seed)
    real, generated = rng.normal(size=(tests, 5)), rng.normal(0.5, 2, (count, 5))
    within = (polynomial_kernel(x)[np.triu_indices(len(x), 1)].mean() for x in (real, generated))
    expected = sum(within) - 2 * polynomial_kernel(real, generated).mean()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples, "CHUNK", 16)
        assert kernel_distance(Reference.of(real), generated) == pytest.approx(expected)


@pytest.mark.parametrize("complete", [False, True])
def test_kid_averages_zero_over_all_small_samples_of_one_distribution(complete):
    values = FEATURES[:3]
    draws = [np.array(rows) for size in (2, 3) for rows in product(values, repeat=size)]
    references = [Reference.of(values, True)] if complete else map(Reference.of, draws)
    found = [kernel_distance(*pair) for pair in product(references, draws)]
    assert np.mean(found) == pytest.approx(0, abs=1e-9)
    assert np.std(found) > 0.1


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


@pytest.mark.parametrize(
    ("tests", "count", "missing"),
    [
        (9, 9, set()),
        (8, 9, {"distance", "precision"}),
        (9, 8, {"distance", "recall"}),
        (2, 2, {"distance", "precision", "recall"}),
    ],
)
def test_a_measure_that_a_small_set_would_inflate_is_none(tests, count, missing):
    found = compare(Reference.of(FEATURES[:tests]), FEATURES[-count:])
    assert {name for name, value in found.items() if value is None} == missing


def test_copies_do_not_make_a_test_set_large_enough():
    assert compare(Reference.of(FEATURES[:8].repeat(5, 0)), FEATURES)["distance"] is None


def test_a_whole_distribution_needs_no_more_rows():
    """Samples that repeat each of its rows equally often have all but its very moments."""
    grid = np.random.default_rng(0).normal(size=(200, 300))
    found = compare(Reference.of(grid, complete=True), grid.repeat(2, 0) + 0.5)
    assert found["distance"] == pytest.approx(300 * 0.5**2, rel=1e-4)
