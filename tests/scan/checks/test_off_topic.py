import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import Ridge

from rkm.scan.checks import off_topic
from rkm.scan.checks.base import unit
from rkm.scan.checks.off_topic import (
    JUNK_CLASS_REASON,
    SETTINGS,
    OffTopic,
    _discount,
    _similarity,
    _threshold,
)
from rkm.scan.fitted_checks import FittedChecks
from tests.scan.checks.made_up import scanned_set

COLUMNS = 200
PLACES = np.r_[np.arange(10), -1, -1]  # Ten images were fitted, and two are new.


def topic(count, seed, looseness=0.6):
    rng = np.random.default_rng(seed)
    centre, axes = unit(rng.normal(size=(1, COLUMNS))), unit(rng.normal(size=(20, COLUMNS)))
    return centre + looseness * unit(rng.normal(size=(count, 20)) @ axes)


def outliers(count):
    return np.random.default_rng(99).normal(size=(count, COLUMNS))


def related_topics(count):
    return [unit(topic(40, seed, 1)) + 0.7 * np.eye(COLUMNS)[0] for seed in range(count)]


def in_folders(*parts):
    labels = np.repeat(list("abcdefgh")[: len(parts)], [len(part) for part in parts])
    return scanned_set(np.vstack(parts), labels=labels)


def result_on(scanned):
    return OffTopic.fit(scanned).score(scanned, {})


def uniform_set(count, mild, seed=0):
    """Return images as alike as scans are. The first `mild` stray from the rest, but not far."""
    rng = np.random.default_rng(seed)
    lengths = 0.25 * np.exp(0.12 * rng.normal(size=(count, 1)))
    lengths[:mild] *= rng.uniform(1.4, 2.5, (mild, 1))
    return np.eye(COLUMNS)[0] + lengths * unit(rng.normal(size=(count, COLUMNS)))


def fitted(*parts, classes=False):
    """Return the check, and the share of each part that it flags."""
    embeddings = np.vstack(parts)
    labels = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    order = np.random.default_rng(0).permutation(len(labels))
    scanned = scanned_set(embeddings[order], labels=labels[order] if classes else None)
    check = OffTopic.fit(scanned)
    flags = check.score(scanned, {}).scores > 1
    return check, [flags[labels[order] == part].mean() for part in range(len(parts))]


def explicit_features(seed):
    """Return 12 rows whose inner products are the squared cosines of 12 random embeddings."""
    rows = unit(np.random.default_rng(seed).uniform(0.1, 1, (12, 4)))
    return np.einsum("ni,nj->nij", rows, rows).reshape(12, -1)


@given(st.integers(0, 1000), st.lists(st.sampled_from([0, 0.01, 0.5, 1]), min_size=9, max_size=9))
def test_similarity_is_what_a_weighted_ridge_pca_of_the_explicit_features_holds(seed, weights):
    explicit, weights = explicit_features(seed), np.array([1, *weights])
    kernel, weighted = explicit @ explicit[:10].T, explicit[:10] * np.sqrt(weights)[:, None]
    found = _similarity(kernel[:10], weights, kernel, PLACES)
    ridge = SETTINGS.ridge * np.linalg.norm(weighted.T @ weighted)
    for row in range(12):
        _, singular, axes = np.linalg.svd(weighted[np.arange(10) != row], full_matrices=False)
        held = (axes @ explicit[row]) ** 2 @ (singular**2 / (singular**2 + ridge))
        assert found[row] ** 4 == pytest.approx(held, abs=1e-9)


def test_the_discount_is_a_ridge_regression_without_the_image_itself():
    explicit, targets = explicit_features(0), np.random.default_rng(0).normal(size=10)
    kernel = explicit @ explicit[:10].T
    found = _discount(kernel[:10], targets, kernel, PLACES)
    ridge = Ridge(SETTINGS.regression_ridge * np.linalg.norm(kernel[:10]), fit_intercept=False)
    for row in range(12):
        others = np.flatnonzero(np.arange(10) != row)
        predicted = ridge.fit(explicit[others], targets[others]).predict(explicit[[row]])[0]
        assert np.log(found[row]) == pytest.approx(min(0, predicted))
    assert found.min() < found.max() == 1


def test_a_check_stored_without_the_later_arrays_scores_by_its_unweighted_subspace():
    inliers, new = unit(topic(30, 0)), unit(topic(35, 0)[30:])
    keys = np.arange(30, dtype=np.uint64)
    limits, no_centres = np.array([[0.8, 0.3]]), np.empty((0, COLUMNS))
    check = OffTopic(keys, inliers, np.array([30]), limits, no_centres, keys, np.zeros(30, int))
    gram, rows = (inliers @ inliers.T) ** 2, (new @ inliers.T) ** 2
    held = np.diag(rows @ np.linalg.solve(gram + 0.01 * np.linalg.norm(gram) * np.eye(30), rows.T))
    assert_allclose(check.score(scanned_set(new, first_key=99), {}).scores, 1.6 - 2 * held**0.25)


def test_the_stored_arrays_give_the_same_result():
    scanned = in_folders(*related_topics(3), outliers(40))
    fitted_checks = FittedChecks({"off_topic": OffTopic.fit(scanned)}, "backbone", "digest")
    checks = fitted_checks, FittedChecks.from_tensors(fitted_checks.to_tensors())
    before, after = (each.checks["off_topic"].score(scanned, {}) for each in checks)
    assert_array_equal(before.scores, after.scores)
    assert_array_equal(before.reasons, after.reasons)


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
    assert len(check.keys) == 100
    assert_allclose(shares, [0, 1], atol=0.02)


def test_a_small_set_of_varied_photos_leaves_more_room_for_its_rarer_varieties():
    small, large = (_threshold(np.linspace(0.2, 0.95, count), 0) for count in (20, 1000))
    assert small < 0.2 < large


@pytest.mark.parametrize("aliens", [0, 10])
def test_mild_outliers_of_a_uniform_set_are_found_even_beside_alien_ones(aliens):
    scanned = scanned_set(np.vstack([uniform_set(300, 60), outliers(aliens)]))
    flags = result_on(scanned).scores > 1
    assert flags[:60].mean() > 0.7
    assert flags[60:300].mean() < 0.02
    assert flags[300:].all()


def test_a_clean_uniform_set_is_quiet_and_its_typical_image_scores_zero():
    scores = result_on(scanned_set(uniform_set(300, 0))).scores
    assert scores.max() < 1
    assert np.median(scores) == pytest.approx(0, abs=1e-9)


def test_a_replaced_image_changes_at_most_one_other_flag():
    embeddings = uniform_set(300, 60)
    before = result_on(scanned_set(embeddings)).scores
    embeddings[-1] = uniform_set(1, 1, seed=1)
    after = result_on(scanned_set(embeddings)).scores
    assert ((before > 1) != (after > 1))[:-1].sum() <= 1


@pytest.mark.parametrize("junk", [outliers(40), topic(40, 9, 0.1)], ids=["random", "placeholders"])
def test_a_folder_of_junk_is_flagged_as_a_whole(junk):
    result = result_on(in_folders(*related_topics(4), junk))
    assert_array_equal(result.scores > 1, np.arange(200) >= 160)
    assert_array_equal(result.reasons == JUNK_CLASS_REASON, np.arange(200) >= 160)
    assert not result.note


@pytest.mark.parametrize(
    "parts",
    [(*related_topics(4), topic(40, 9, 1)), (*related_topics(1), outliers(40))],
    ids=["another subject", "only one other class"],
)
def test_a_doubtful_folder_is_named_and_not_flagged(parts):
    result = result_on(in_folders(*parts))
    assert result.scores.max() < 1
    assert f"it let {'abcde'[len(parts) - 1]!r} pass" in result.note


@pytest.mark.parametrize(
    "parts",
    [related_topics(2), related_topics(5), [topic(30, seed, 1) for seed in range(8)]],
    ids=["two", "related", "unrelated"],
)
def test_classes_that_merely_differ_are_neither_flagged_nor_named(parts):
    result = result_on(in_folders(*parts))
    assert result.scores.max() < 1
    assert not result.note


def test_an_unsorted_folder_of_the_sets_own_subjects_is_not_flagged():
    parts = [topic(40, seed) for seed in range(7)]
    result = result_on(in_folders(*(x[:30] for x in parts), np.vstack([x[30:] for x in parts])))
    assert result.scores.max() < 1


def test_many_far_outliers_do_not_lower_the_bar_for_the_inliers():
    inliers = expit(np.random.default_rng(0).normal(2.8, 0.45, 400))
    alone, beside = (_threshold(np.append(inliers, [0.33] * count), 1) for count in (0, 100))
    assert beside <= alone + 0.005
