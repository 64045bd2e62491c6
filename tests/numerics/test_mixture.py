import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_t

from rkm.genrkm.outliers.groups import find_groups, majority_gaps, pairwise_gaps
from rkm.numerics.mixture import Mixture


@given(st.integers(0, 1000))
def test_log_joint_equals_scipys_student_density(seed):
    rng = np.random.default_rng(seed)
    points, labels = rng.normal(size=(40, 3)), np.arange(40) % 4 > 0
    ours = Mixture.from_labels(points, labels, ridge=0, prior=0).log_joint(points, 5)
    for column, members in zip(ours.T, (points[~labels], points[labels]), strict=True):
        peer = multivariate_t(members.mean(0), np.cov(members.T, ddof=0), df=5)
        assert_allclose(column, peer.logpdf(points) + np.log(len(members) / 40))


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


@pytest.mark.parametrize(("second", "most"), [(180, 0.4), (100, 0.1)])
def test_a_second_subject_is_kept_and_a_small_group_beside_it_is_not(second, most):
    profiles = np.random.default_rng(0).normal(size=(400, 5))
    profiles[:second, 0] += 15
    profiles[-12:, 1] += 40
    assert np.array_equal(
        find_groups([profiles], profiles, 0, most).set_aside, np.arange(400) >= 388
    )
