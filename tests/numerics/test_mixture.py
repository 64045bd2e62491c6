import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_t
from sklearn.mixture import GaussianMixture

from rkm.numerics.mixture import Mixture, cluster


@given(st.integers(0, 1000))
def test_log_joint_equals_scipys_student_density(seed):
    rng = np.random.default_rng(seed)
    points, labels = rng.normal(size=(40, 3)), np.arange(40) % 4 > 0
    ours = Mixture.from_labels(points, labels, ridge=0, prior=0).log_joint(points, 5)
    for column, members in zip(ours.T, (points[~labels], points[labels]), strict=True):
        peer = multivariate_t(members.mean(0), np.cov(members.T, ddof=0), df=5)
        assert_allclose(column, peer.logpdf(points) + np.log(len(members) / 40))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), count=st.integers(1, 6), width=st.integers(1, 12))
def test_clusters_equal_scikit_learns(seed, count, width):
    rng = np.random.default_rng(seed)
    # The groups overlap and differ in spread, so that EM has to correct k-means.
    groups = rng.integers(4, size=200)
    noise = rng.normal(size=(200, width)) * rng.uniform(0.1, 2, (4, width))[groups]
    points = 100 + rng.normal(size=(4, width))[groups] + noise
    peer = GaussianMixture(count, reg_covar=2e-3, max_iter=40, random_state=seed)
    expected = np.unique(peer.fit_predict(points), return_inverse=True)[1]
    assert_array_equal(cluster(points, count, 2e-3, seed), expected)


def test_there_are_no_more_clusters_than_different_points():
    labels = cluster(np.tile(np.eye(2), (10, 1)), 5, 2e-3, seed=0)
    assert sorted(labels[:2]) == [0, 1]
    assert_array_equal(labels, np.tile(labels[:2], 10))
