import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rkm.experiments.metrics.disentanglement import completeness, dci, disentanglement
from rkm.utils.errors import RKMError

GRID = np.indices((20, 20)).reshape(2, -1).T  # sorted by factor, as the data sets' grids may be


def both(scores, name):
    return np.array([scores[f"dci_{regressor}_{name}"] for regressor in ("lasso", "forest")])


@pytest.mark.parametrize(
    ("importance", "expected"),
    [
        ([[1, 0], [0, 1]], (1, 1)),
        ([[1, 1], [1, 1]], (0, 0)),
        ([[1, 0], [1, 0], [0, 1]], (1, 0.684535)),
        ([[3, 1], [0, 2]], (0.459148, 0.540852)),
        ([[1, 0], [0, 0], [0, 1]], (1, 1)),  # an unused code
        ([[1, 0], [0, 0]], (1, 0.5)),  # a factor that no code explains
        ([[0, 0], [0, 0]], (0, 0)),
        ([[1, 1]], (0, 1)),
        ([[1], [1]], (1, 0)),
    ],
)
def test_known_importance_matrices(importance, expected):
    matrix = np.array(importance, float)
    assert (disentanglement(matrix), completeness(matrix)) == pytest.approx(expected, abs=1e-6)


@given(arrays(float, (4, 3), elements=st.integers(0, 9)), st.floats(0.01, 100))
def test_scores_are_shares_that_ignore_order_and_scale(importance, scale):
    for score in (disentanglement, completeness):
        assert 0 <= score(importance) <= 1
        assert score(scale * importance[::-1, ::-1]) == pytest.approx(score(importance))


def test_perfect_codes_in_any_order_sign_and_scale():
    scores = dci(GRID[:, ::-1] * [-1e-4, 50] + 3, GRID, 0)
    assert len(scores) == 6
    assert both(scores, "disentanglement").min() > 0.99
    assert both(scores, "completeness").min() > 0.99
    # Lasso shrinks a unit coefficient by its alpha.
    assert both(scores, "informativeness") == pytest.approx([0.02, 0], abs=2e-3)


def test_rotated_codes_are_informative_but_entangled():
    scores = dci(GRID @ [[1, 1], [-1, 1]], GRID, 0)
    assert both(scores, "disentanglement").max() < 0.05
    assert both(scores, "completeness").max() < 0.05
    assert both(scores, "informativeness").max() < 0.2


def test_random_codes_tell_nothing():
    scores = dci(np.random.default_rng(0).normal(size=(len(GRID), 4)), GRID, 0)
    assert both(scores, "informativeness").min() > 0.95
    assert scores["dci_forest_disentanglement"] < 0.05
    assert scores["dci_forest_completeness"] < 0.05


def test_constant_codes_score_zero_and_constant_factors_are_left_out():
    collapsed = dci(np.ones((len(GRID), 2)), GRID, 0)
    assert not both(collapsed, "disentanglement").any()
    assert not both(collapsed, "completeness").any()
    assert both(collapsed, "informativeness") == pytest.approx([1, 1], abs=0.05)
    codes = GRID @ [[1, 0.3], [0, 1]]
    assert dci(codes, np.c_[GRID, np.ones(len(GRID))], 1) == dci(codes, GRID, 1)
    assert dci(codes, GRID, 1) != dci(codes, GRID, 2)


@pytest.mark.parametrize(
    ("codes", "factors", "message"),
    [
        (GRID, GRID[1:], "one row for each"),
        (GRID[:9], GRID[:9], "at least 10"),
        (GRID[:, 0], GRID, "two matrices"),
        (GRID * np.nan, GRID, "NaN"),
        (GRID, GRID * 0, "varies"),
    ],
)
def test_unusable_input_is_named(codes, factors, message):
    with pytest.raises(RKMError, match=message):
        dci(codes, factors, 0)
