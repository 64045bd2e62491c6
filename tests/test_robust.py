import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import MinCovDet

from rkm.robust import Weighting


@pytest.mark.parametrize(("alpha", "tabled_quantile"), [(0.975, 20.483), (0.9, 15.987)])
def test_paper_scheme_is_equations_9_and_10(alpha, tabled_quantile):
    codes = np.random.default_rng(0).standard_t(5, (400, 10))
    weights, scores = Weighting("paper", alpha, 0.75).weigh(codes, np.zeros(400), seed=3)
    peer = MinCovDet(support_fraction=0.75, random_state=3).fit(codes)
    assert_allclose(scores, peer.mahalanobis(codes))
    assert_array_equal(weights, np.where(scores <= tabled_quantile, 1, 1e-4))
