import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rkm import Scanner
from rkm.scan.checks import damaged
from rkm.scan.common_damage import Examples, common_damage, otsu_threshold
from tests.photos import crops

NOISY, BLURRED, OTHER = 12 * np.eye(20)[:3]


def groups(shifts, seed=0):
    """A corruption takes an image to its own place along one axis, wherever it was before."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=shifts.shape) + shifts
    sources = features[rng.integers(len(features), size=40)]
    ways = np.repeat([NOISY, BLURRED], 20, 0)
    moves = ways - sources * (ways > 0) + rng.normal(0, 0.3, ways.shape)
    examples = Examples(sources, moves, np.repeat(["noisy", "blurred"], 20))
    return common_damage(features, examples)[: len(features)]


@given(st.integers(0, 1000), st.integers(2, 40))
def test_otsu_s_threshold_is_the_best_of_all_splits(seed, count):
    values = np.random.default_rng(seed).exponential(size=count)

    def explained(threshold):
        sides = values[values <= threshold], values[values > threshold]
        return 1 - sum(len(side) * side.var() for side in sides) / (count * values.var())

    threshold, share = otsu_threshold(values)
    assert share == pytest.approx(explained(threshold))
    assert share == pytest.approx(max(map(explained, np.sort(values)[:-1])))


@pytest.mark.parametrize("counts", [(0, 0), (90, 0), (150, 0), (0, 150), (70, 70)])
def test_the_damaged_groups_are_found_whatever_their_size(counts):
    shifts = np.repeat([NOISY, BLURRED, 0 * NOISY], [*counts, 200 - sum(counts)], 0)
    assert np.array_equal(groups(shifts), shifts.any(1))


def test_two_groups_that_no_corruption_explains_are_both_clean():
    assert not groups(np.repeat([OTHER, 0 * OTHER], [120, 80], 0)).any()


def test_noise_in_most_of_the_photos_does_not_become_the_norm(tiny_backbone, monkeypatch):
    monkeypatch.setattr(damaged, "SETTINGS", damaged.Settings(n_corrupted=5, n_harmless=4))
    rng, images = np.random.default_rng(0), crops(150, 48)
    images[:90] = rng.normal(images[:90], 50).clip(0, 255)
    flagged = Scanner("damaged", backbone=tiny_backbone).fit(images).outlier_mask_
    assert flagged[:90].mean() > 0.9
    assert flagged[90:].mean() < 0.15
