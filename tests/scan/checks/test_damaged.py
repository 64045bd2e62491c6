import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rkm import Scanner
from rkm.scan.checks import damaged
from rkm.scan.checks.damaged import SETTINGS, UNKNOWN, Corrupted, Damaged, _without_neighbours
from tests.genrkm.outliers.test_fixed_camera import STEP, stored, washers
from tests.photos import crops

COUNT, COLUMNS = 600, 60
KINDS = ("blurred", "too dark", "noisy")
MIXING = np.random.default_rng(0).normal(0, 0.15, (COLUMNS, COLUMNS)) + np.eye(COLUMNS)
WAYS = 16 * np.linalg.qr(np.random.default_rng(1).normal(size=(COLUMNS, 5)))[0].T


def scored(shifts, harmless=None, seed=0):
    """Score Gaussian features, the first moved by `shifts`. The first three of WAYS are known."""
    rng = np.random.default_rng(seed)
    textures = rng.normal(size=(COUNT, COLUMNS)) @ MIXING
    textures[: len(shifts)] += shifts
    shuffled = textures[rng.permutation(COUNT)]
    ways, reasons = [*WAYS[:3]], [*KINDS]
    if harmless is not None:
        ways, reasons = [*ways, harmless], [*reasons, ""]
    sources = shuffled[rng.integers(COUNT, size=10 * len(ways))]
    moves = np.repeat(ways, 10, 0) * rng.uniform(0.7, 1.3, (len(sources), 1))
    moves += rng.normal(0, 0.3, moves.shape)
    corrupted = Corrupted(sources, sources + moves, np.repeat(reasons, 10))
    result = Damaged.from_textures(shuffled, corrupted, np.empty(0)).score_textures(textures)
    return result.scores, result.reasons


@given(st.integers(0, 1000), st.integers(10, 300))
def test_leaving_out_the_neighbours_equals_solving_without_them(seed, count):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, 8))
    inliers = rows @ np.linalg.inv(np.linalg.cholesky(rows.T @ rows + np.eye(8))).T
    white = np.vstack([inliers[:2], rng.normal(0, 0.1, (2, 8))])
    solutions = _without_neighbours(white, inliers, inliers @ inliers.T)
    for row, solution in zip(white, solutions, strict=True):
        nearest = inliers[np.argsort(-inliers @ row)[: 1 + int(SETTINGS.left_out_share * count)]]
        assert_allclose((np.eye(8) - nearest.T @ nearest) @ solution, row, atol=1e-10)


@pytest.mark.parametrize("each", [5, 70])
def test_known_kinds_are_found_and_named_even_in_a_third_of_the_set(each):
    scores, reasons = scored(np.repeat(WAYS[:3], each, 0))
    assert (scores[: 3 * each] > 1).mean() > 0.97
    assert (reasons[: 3 * each] == np.repeat(KINDS, each)).mean() > 0.97
    assert (scores[3 * each :] > 1).mean() < 0.01


def test_one_kind_in_a_third_of_the_set_does_not_hide_itself():
    scores, _ = scored(np.repeat(WAYS[:1], 200, 0))
    assert (scores[:200] > 1).mean() > 0.97
    assert (scores[200:] > 1).mean() < 0.01


def test_the_threshold_falls_as_the_damaged_share_rises(monkeypatch):
    def factor(count):
        moved = scored(np.repeat(WAYS[:1], count, 0))[0][:count]
        with monkeypatch.context() as patch:
            patch.setattr(damaged, "SETTINGS", damaged.Settings(threshold_factors=(1, 1, 1)))
            return np.median(scored(np.repeat(WAYS[:1], count, 0))[0][:count] / moved)

    assert factor(3) > 1.03
    assert factor(150) == pytest.approx(0.95)


def test_no_one_image_turns_a_kind_common_and_changes_many_flags():
    mild = np.outer(np.linspace(1, 0.2, 40), WAYS[0])
    flags = [scored(np.vstack([mild, np.repeat(WAYS[:1], n, 0)]))[0][:40] > 1 for n in range(12)]
    assert np.diff(flags, axis=0).sum(1).max() <= 3


def test_a_few_images_with_one_unknown_fault_do_not_excuse_each_other():
    scores, reasons = scored(np.repeat(3 * WAYS[3:4], 8, 0))
    assert (scores[:8] > 1).all()
    assert set(reasons[:8]) == {UNKNOWN}


def test_what_the_whole_set_shares_is_normal():
    assert_allclose(scored(np.repeat(WAYS[1:2], COUNT, 0))[0], scored(0 * WAYS)[0], atol=1e-4)


def test_a_change_that_is_known_as_harmless_is_overlooked():
    shifts = 3 * WAYS[3:4]
    assert scored(shifts)[0][0] > 1 > scored(shifts, harmless=shifts[0])[0][0]


@pytest.fixture
def drift_counts(monkeypatch):
    """How many drifted images each scan learnt from. Few corruptions keep the scans quick."""
    counts, exposure_drifts = [], damaged._exposure_drifts

    def counting(*arguments):
        shifts = exposure_drifts(*arguments)
        counts.append(len(shifts))
        return shifts

    monkeypatch.setattr(damaged, "_exposure_drifts", counting)
    monkeypatch.setattr(damaged, "SETTINGS", damaged.Settings(n_corrupted=3, n_harmless=4))
    return counts


def test_a_fixed_camera_s_drift_is_no_damage_and_noise_is(tiny_backbone, drift_counts):
    images = washers(150, STEP[:60], noise=3, ground=128, side=48)
    images[:3] += np.random.default_rng(0).normal(0, 25, images[:3].shape)
    flagged = Scanner("damaged", backbone=tiny_backbone).fit(stored(images)).outlier_mask_
    assert drift_counts == [64]
    assert flagged[:3].all()
    assert flagged[3:].mean() <= 0.1


def test_photographs_of_one_size_learn_no_drift(tiny_backbone, drift_counts):
    Scanner("damaged", backbone=tiny_backbone).fit(crops(24, 32))
    assert drift_counts == [0]
