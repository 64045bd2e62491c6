import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm

from rkm.numerics.empirical_null import Null, mixture_threshold


def normal_scores(count, centre=0.0):
    return norm.ppf((np.arange(count) + 0.5) / count, centre)


def test_the_null_of_normal_scores_is_their_distribution():
    assert Null.of_lower_half(3 + 2 * normal_scores(2000), 0) == pytest.approx((3, 2), abs=0.01)


@pytest.mark.parametrize("share", [0.02, 0.1, 0.3])
def test_the_threshold_is_where_the_true_densities_cross(share):
    count = round(2000 * share)
    scores = np.r_[normal_scores(2000 - count), normal_scores(count, 4)]
    crossing = brentq(lambda x: (1 - share) * norm.pdf(x) - share * norm.pdf(x, 4), 0, 4)
    assert mixture_threshold(scores, 3, 0) == pytest.approx(crossing, abs=0.03)


def test_no_clean_score_passes_the_threshold():
    assert mixture_threshold(normal_scores(1000), 3, 0) > normal_scores(1000).max()


@given(st.lists(st.floats(-8, 8), min_size=2, max_size=30), st.floats(-5, 5))
def test_the_threshold_moves_with_the_scores(scores, offset):
    scores = np.array(scores)
    moved = mixture_threshold(scores + offset, 1, 1)
    assert moved == pytest.approx(mixture_threshold(scores, 1, 1) + offset, abs=1e-6)
