from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import chi2
from sklearn.covariance import MinCovDet

from rkm.numerics.mcd import fast_mcd, multistart_mcd
from rkm.utils.errors import RKMError

HBK = Path(__file__).parents[3] / "shared/data/hbk.csv"


def multistart_mcd_distances(points, *settings):
    return multistart_mcd(points, *settings).distances(points)


def fast_mcd_distances(points, support_fraction, seed):
    return fast_mcd(points, support_fraction, seed).distances(points)


both = pytest.mark.parametrize(
    "distances",
    [lambda x: fast_mcd_distances(x, 0.75, 0), lambda x: multistart_mcd_distances(x, 0.75)],
    ids=["fast", "multistart"],
)


def gaussian(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


@both
@pytest.mark.skipif(not HBK.exists(), reason="the Hawkins-Bradu-Kass data is GPL and not shipped")
def test_finds_the_published_outliers_of_hawkins_bradu_kass(distances):
    table = np.genfromtxt(HBK, delimiter=",", names=True)
    points = np.column_stack([table[name] for name in ("X1", "X2", "X3")])
    assert list(np.flatnonzero(distances(points) > chi2.ppf(0.975, 3))) == list(range(14))


@both
def test_clean_gaussian_distances_are_chi_squared(distances):
    flagged = distances(gaussian(3000, 5)) > chi2.ppf(0.975, 5)
    assert flagged.mean() == pytest.approx(0.025, abs=0.01)


def test_multistart_agrees_with_scikit_learn_on_scattered_outliers():
    points = gaussian(400, 3)
    points[:100] = 30 * np.sign(points[:100]) + 5 * points[:100]
    peer = MinCovDet(support_fraction=0.75, random_state=0).fit(points)
    assert_allclose(multistart_mcd_distances(points, 0.75), peer.dist_, rtol=1e-8)


def test_only_multistart_finds_a_tight_cluster():
    points = gaussian(1000, 10)
    points[:200] = 0.01 * points[:200] + 8 * np.eye(10)[0]
    threshold = chi2.ppf(0.975, 10)
    assert not (fast_mcd_distances(points, 0.75, 0) > threshold)[:200].any()
    flagged = multistart_mcd_distances(points, 0.75) > threshold
    assert flagged[:200].all()
    assert flagged[200:].mean() < 0.05


def test_residuals_find_a_cluster_that_no_coordinate_shows():
    points = gaussian(1000, 30)
    points[:200] = 0.01 * points[:200] + 1.5
    residuals = np.arange(1000) < 200
    assert (multistart_mcd_distances(points, 0.75, residuals) > chi2.ppf(0.975, 30))[:200].all()


@given(st.integers(0, 1000), st.floats(-8, 8))
def test_multistart_ignores_scale_shift_and_row_order(seed, exponent):
    points = gaussian(80, 3, seed)
    order = np.random.default_rng(seed).permutation(80)
    moved = (points[order] + 5) * 10**exponent * [1, -2, 3]
    expected = multistart_mcd_distances(points, 0.75)[order]
    assert_allclose(multistart_mcd_distances(moved, 0.75), expected, rtol=1e-6)


@both
def test_tiny_codes_are_not_taken_for_constants(distances):
    assert_allclose(distances(gaussian(200, 3) * 1e-6), distances(gaussian(200, 3)))


@both
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fault", ["duplicates", "constant", "lone spike", "repeated column"])
def test_degenerate_codes_are_refused(distances, fault):
    points = gaussian(100, 3)
    if fault == "duplicates":
        points[:80] = points[0]
    elif fault == "repeated column":
        points[:, 1] = points[:, 0]
    else:
        points[:, 1] = 0
        points[0, 1] = 1000 * (fault == "lone spike")
    with pytest.raises(RKMError, match="Remove duplicate images"):
        distances(points)


@both
def test_too_few_points_are_refused(distances):
    with pytest.raises(RKMError, match="keeps 6 of 8"):
        distances(gaussian(8, 10))
