import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rkm.scan.checks.base import Corrupted, Features, FitData
from rkm.scan.checks.damaged import KIN, UNKNOWN, Damaged, _without_kin

COUNT, COLUMNS = 600, 60
KINDS = ("blurred", "too dark", "noisy")
MIXING = np.random.default_rng(0).normal(0, 0.15, (COLUMNS, COLUMNS)) + np.eye(COLUMNS)
WAYS = 16 * np.linalg.qr(np.random.default_rng(1).normal(size=(COLUMNS, 5)))[0].T


def judged(shifts, harmless=None, seed=0):
    """Gaussian looks, the first moved by `shifts`. The first three of WAYS are taught."""
    rng = np.random.default_rng(seed)
    looks = rng.normal(size=(COUNT, COLUMNS)) @ MIXING
    looks[: len(shifts)] += shifts
    looks = looks[order := rng.permutation(COUNT)]
    ways, reasons = [*WAYS[:3]], [*KINDS]
    if harmless is not None:
        ways, reasons = [*ways, harmless], [*reasons, ""]
    sources = rng.integers(COUNT, size=10 * len(ways))
    moves = np.repeat(ways, 10, 0) * rng.uniform(0.7, 1.3, (len(sources), 1))
    moves += rng.normal(0, 0.3, moves.shape)
    features = Features(np.arange(COUNT, dtype=np.uint64), looks, looks)
    lessons = Corrupted(features.keys[sources], looks[sources] + moves, np.repeat(reasons, 10))
    check = Damaged.fit(FitData(features, np.zeros(COUNT, int), lessons))
    return check.judge(features.take(order.argsort()))[:2]


@given(st.integers(0, 1000), st.integers(10, 300))
def test_leaving_out_the_kin_equals_solving_without_them(seed, count):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, 8))
    trusted = rows @ np.linalg.inv(np.linalg.cholesky(rows.T @ rows + np.eye(8))).T
    white = np.vstack([trusted[:2], rng.normal(0, 0.1, (2, 8))])
    for row, found in zip(white, _without_kin(white, trusted, trusted @ trusted.T), strict=True):
        kin = trusted[np.argsort(-trusted @ row)[: 1 + int(KIN * count)]]
        assert_allclose((np.eye(8) - kin.T @ kin) @ found, row, atol=1e-10)


@pytest.mark.parametrize("each", [5, 70])
def test_taught_kinds_are_found_and_named_even_in_a_third_of_the_set(each):
    scores, reasons = judged(np.repeat(WAYS[:3], each, 0))
    assert (scores[: 3 * each] > 1).mean() > 0.97
    assert (reasons[: 3 * each] == np.repeat(KINDS, each)).mean() > 0.97
    assert (scores[3 * each :] > 1).mean() < 0.01


def test_one_kind_in_a_third_of_the_set_does_not_hide_itself():
    scores, _ = judged(np.repeat(WAYS[:1], 200, 0))
    assert (scores[:200] > 1).mean() > 0.97
    assert (scores[200:] > 1).mean() < 0.01


def test_a_few_images_with_one_untaught_fault_do_not_excuse_each_other():
    scores, reasons = judged(np.repeat(3 * WAYS[3:4], 8, 0))
    assert (scores[:8] > 1).all()
    assert set(reasons[:8]) == {UNKNOWN}


def test_what_the_whole_set_shares_is_normal():
    assert_allclose(judged(np.repeat(WAYS[1:2], COUNT, 0))[0], judged(0 * WAYS)[0], atol=1e-4)


def test_a_change_that_is_taught_as_harmless_is_overlooked():
    shifts = 3 * WAYS[3:4]
    assert judged(shifts)[0][0] > 1 > judged(shifts, harmless=shifts[0])[0][0]
