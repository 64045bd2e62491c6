import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rkm.scan.checks import off_topic
from rkm.scan.checks.base import unit
from rkm.scan.checks.off_topic import SETTINGS, OffTopic, _similarity
from tests.scan.checks.made_up import scanned_set

COLUMNS = 200


def topic(count, seed, looseness=0.6):
    rng = np.random.default_rng(seed)
    centre, axes = unit(rng.normal(size=(1, COLUMNS))), unit(rng.normal(size=(20, COLUMNS)))
    return centre + looseness * unit(rng.normal(size=(count, 20)) @ axes)


def outliers(count):
    return np.random.default_rng(99).normal(size=(count, COLUMNS))


def fitted(*parts, classes=False):
    """Return the check, and the share of each part that it flags."""
    embeddings = np.vstack(parts)
    labels = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    order = np.random.default_rng(0).permutation(len(labels))
    scanned = scanned_set(embeddings[order], labels=labels[order] if classes else None)
    check = OffTopic.fit(scanned)
    flags = check.score(scanned, {}).scores > 1
    return check, [flags[labels[order] == part].mean() for part in range(len(parts))]


@given(st.integers(0, 1000))
def test_similarity_is_what_a_ridge_pca_of_the_explicit_features_holds(seed):
    rows = unit(np.random.default_rng(seed).uniform(0.1, 1, (12, 4)))
    explicit = np.einsum("ni,nj->nij", rows, rows).reshape(12, -1)  # of the squared cosine
    places, cosines = np.r_[np.arange(10), -1, -1], rows @ rows.T
    found = _similarity(cosines[:10, :10], cosines[:, :10], places)
    ridge = SETTINGS.ridge * np.linalg.norm(cosines[:10, :10] ** 2)
    for row in range(12):
        others = explicit[[other for other in range(10) if other != row]]
        _, singular, axes = np.linalg.svd(others, full_matrices=False)
        held = (axes @ explicit[row]) ** 2 @ (singular**2 / (singular**2 + ridge))
        assert found[row] ** 4 == pytest.approx(held)


@pytest.mark.parametrize("count", [6, 100])
def test_outliers_are_flagged_among_several_topics(count):
    _, shares = fitted(*(topic(100, seed) for seed in range(3)), outliers(count))
    assert shares[:3] == [0, 0, 0]
    assert shares[3] > 0.95


def test_a_set_without_a_topic_has_nothing_off_topic():
    assert fitted(outliers(300))[1] == [0]


@pytest.mark.parametrize("count", [6, 20])
def test_a_small_group_is_off_topic_unless_it_is_a_class(count):
    parts = topic(300, 0), topic(count, 1)
    assert fitted(*parts)[1] == [0, 1]
    check, shares = fitted(*parts, classes=True)
    assert shares == [0, 0]
    new = np.vstack([topic(count + 1, 1)[-1:], outliers(1)])
    scores = check.score(scanned_set(new, first_key=10**6), {}).scores
    assert scores[0] < 1 < scores[1]


def test_a_folder_of_its_own_does_not_excuse_an_outlier():
    assert fitted(topic(100, 0), outliers(1), classes=True)[1] == [0, 1]


def test_near_identical_images_are_not_split_on_trifles():
    assert fitted(topic(200, 0, 0.02), topic(5, 0, 0.2))[1] == [0, 0]


def test_a_sample_of_a_large_set_scores_the_rest_alike(monkeypatch):
    monkeypatch.setattr(off_topic, "SETTINGS", off_topic.Settings(max_images=100))
    check, shares = fitted(topic(1000, 0), outliers(50))
    assert len(check.inlier_keys) < 100
    assert_allclose(shares, [0, 1], atol=0.02)


def test_a_small_set_does_not_lose_its_rarer_varieties():
    """Three varieties of one topic, and three photos that share only a little with them."""
    axes = np.eye(COLUMNS)
    common = [0.6 * axes[0] + 0.7 * axes[1 + row % 3] + 0.4 * axes[10 + row] for row in range(18)]
    rare = [0.3 * axes[0] + 0.95 * axes[50 + row] for row in range(3)]
    assert fitted(np.array(common), np.array(rare), axes[100:102])[1] == [0, 0, 1]
