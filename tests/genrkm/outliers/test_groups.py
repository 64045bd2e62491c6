import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rkm.genrkm.outliers.groups import find_groups, majority_gaps, pairwise_gaps
from rkm.numerics.mixture import Mixture


def test_the_gap_of_two_spheres_is_distance_over_summed_deviations():
    covariances = np.array([np.eye(2), 4 * np.eye(2)])
    mixture = Mixture(np.array([0.5, 0.5]), np.array([[0.0, 0], [9, 12]]), covariances)
    assert_allclose(pairwise_gaps(mixture), [[0, 5], [5, 0]])


def test_a_chain_of_narrow_gaps_links_a_majority():
    places = np.array([0.0, 1, 3, 10, 10.5])
    joins = majority_gaps(abs(places[:, None] - places), np.full(5, 0.2))
    assert list(joins) == [2, 2, 2, 7, 7]


@given(st.sampled_from([0, 0.03, 0.2, 0.38]), st.integers(0, 3))
def test_a_distant_group_is_found_at_any_rate_up_to_the_limit(rate, seed):
    profiles = np.random.default_rng(seed).normal(size=(400, 5))
    planted = np.arange(400) < rate * 400
    profiles[planted, 0] += 15
    assert np.array_equal(find_groups([profiles], profiles, seed).set_aside, planted)


def test_evenly_spaced_classes_are_not_outliers():
    profiles = np.random.default_rng(0).normal(size=(400, 5)) + 20 * np.eye(5).repeat(80, axis=0)
    assert not find_groups([profiles], profiles, 0).set_aside.any()


@pytest.mark.parametrize(("second", "max_share"), [(180, 0.4), (100, 0.1)])
def test_a_second_subject_is_kept_and_a_small_group_beside_it_is_not(second, max_share):
    profiles = np.random.default_rng(0).normal(size=(400, 5))
    profiles[:second, 0] += 15
    profiles[-12:, 1] += 40
    assert np.array_equal(
        find_groups([profiles], profiles, 0, max_share).set_aside, np.arange(400) >= 388
    )
