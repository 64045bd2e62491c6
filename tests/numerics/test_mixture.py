import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_t

from rkm.numerics.mixture import Mixture


@given(st.integers(0, 1000))
def test_log_joint_equals_scipys_student_density(seed):
    rng = np.random.default_rng(seed)
    points, labels = rng.normal(size=(40, 3)), np.arange(40) % 4 > 0
    ours = Mixture.from_labels(points, labels, ridge=0, prior=0).log_joint(points, 5)
    for column, members in zip(ours.T, (points[~labels], points[labels]), strict=True):
        peer = multivariate_t(members.mean(0), np.cov(members.T, ddof=0), df=5)
        assert_allclose(column, peer.logpdf(points) + np.log(len(members) / 40))
