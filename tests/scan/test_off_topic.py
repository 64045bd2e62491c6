import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rkm.scan.checks import off_topic
from rkm.scan.checks.base import Features, FitData, unit
from rkm.scan.checks.off_topic import RIDGE, OffTopic, _likeness

COLUMNS = 200


def subject(count, seed, looseness=0.6):
    rng = np.random.default_rng(seed)
    centre, axes = unit(rng.normal(size=(1, COLUMNS))), unit(rng.normal(size=(20, COLUMNS)))
    return centre + looseness * unit(rng.normal(size=(count, 20)) @ axes)


def strangers(count):
    return np.random.default_rng(99).normal(size=(count, COLUMNS))


def fitted(*parts, classes=False):
    """The check, and the share of each part that it flags."""
    subjects = np.vstack(parts)
    labels = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    order = np.random.default_rng(0).permutation(len(labels))
    features = Features(np.arange(len(labels), dtype=np.uint64), subjects[order], subjects[order])
    check = OffTopic.fit(FitData(features, labels[order] * classes, None))
    flags = check.judge(features).scores > 1
    return check, [flags[labels[order] == part].mean() for part in range(len(parts))]


@given(st.integers(0, 1000))
def test_likeness_is_what_a_ridge_pca_of_the_explicit_features_holds(seed):
    rows = unit(np.random.default_rng(seed).uniform(0.1, 1, (12, 4)))
    explicit = np.einsum("ni,nj->nij", rows, rows).reshape(12, -1)  # of the squared cosine
    places, cosines = np.r_[np.arange(10), -1, -1], rows @ rows.T
    found = _likeness(cosines[:10, :10], cosines[:, :10], places)
    ridge = RIDGE * np.linalg.norm(cosines[:10, :10] ** 2)
    for row in range(12):
        others = explicit[[other for other in range(10) if other != row]]
        _, singular, axes = np.linalg.svd(others, full_matrices=False)
        held = (axes @ explicit[row]) ** 2 @ (singular**2 / (singular**2 + ridge))
        assert found[row] ** 4 == pytest.approx(held)


@pytest.mark.parametrize("count", [6, 100])
def test_strangers_are_flagged_among_several_subjects(count):
    _, shares = fitted(*(subject(100, seed) for seed in range(3)), strangers(count))
    assert shares[:3] == [0, 0, 0]
    assert shares[3] > 0.95


def test_a_set_without_a_subject_has_nothing_off_topic():
    assert fitted(strangers(300))[1] == [0]


@pytest.mark.parametrize("count", [6, 20])
def test_a_small_group_is_off_topic_unless_it_is_a_class(count):
    parts = subject(300, 0), subject(count, 1)
    assert fitted(*parts)[1] == [0, 1]
    check, shares = fitted(*parts, classes=True)
    assert shares == [0, 0]
    new = np.vstack([subject(count + 1, 1)[-1:], strangers(1)])
    scores, _, _ = check.judge(Features(np.array([10**6, 10**7], np.uint64), new, new))
    assert scores[0] < 1 < scores[1]


def test_a_folder_of_its_own_does_not_excuse_a_stranger():
    assert fitted(subject(100, 0), strangers(1), classes=True)[1] == [0, 1]


def test_near_identical_images_are_not_split_on_trifles():
    assert fitted(subject(200, 0, 0.02), subject(5, 0, 0.2))[1] == [0, 0]


def test_a_sample_of_a_large_set_judges_the_rest_alike(monkeypatch):
    monkeypatch.setattr(off_topic, "MAX_FITTED", 100)
    check, shares = fitted(subject(1000, 0), strangers(50))
    assert len(check.trusted_keys) < 100
    assert_allclose(shares, [0, 1], atol=0.02)


def test_a_small_set_does_not_lose_its_rarer_varieties():
    """Three varieties of one subject, and three photos that share only a little with them."""
    axes = np.eye(COLUMNS)
    common = [0.6 * axes[0] + 0.7 * axes[1 + row % 3] + 0.4 * axes[10 + row] for row in range(18)]
    rare = [0.3 * axes[0] + 0.95 * axes[50 + row] for row in range(3)]
    assert fitted(np.array(common), np.array(rare), axes[100:102])[1] == [0, 0, 1]
