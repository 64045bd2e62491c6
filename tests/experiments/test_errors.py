import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score, roc_auc_score

from rkm.experiments.metrics.errors import (
    absolute_error,
    detection_metrics,
    median_image,
    nearest_distance,
    squared_error,
)


def test_detection_by_hand():
    truth, scores = np.array([1, 1, 0, 0, 0, 0], bool), np.array([9, 3, 5, 2, 1, 0])
    expected = {"auc": 7 / 8, "recall": 1 / 2, "false_flags": 1 / 4, "f1": 1 / 2}
    assert detection_metrics(truth, scores, scores > 4) == expected


def test_detection_without_outliers_has_no_recall():
    scores = np.arange(4)
    expected = {"auc": None, "recall": None, "false_flags": 1 / 4, "f1": None}
    assert detection_metrics(np.zeros(4, bool), scores, scores > 2) == expected


def test_pixel_errors_do_not_wrap_around():
    clean = np.array([0, 255, 0], np.uint8).reshape(3, 1, 1, 1)
    assert squared_error(clean, np.full_like(clean, 51)) == pytest.approx((0.04 + 0.64 + 0.04) / 3)
    assert absolute_error(clean, median_image(clean)) == pytest.approx(1 / 3)


def test_nearest_distance_equals_brute_force_and_exposes_copies():
    images = np.random.default_rng(0).integers(0, 256, (2521, 4, 4, 1), np.uint8)
    rows = images.reshape(-1, 16) / 255
    expected = np.median(cdist(rows[:21], rows[21:]).min(1)) / 4
    assert nearest_distance(images[:21], images[21:]) == pytest.approx(expected, rel=1e-4)
    assert nearest_distance(images[-21:], images) < 1e-3


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_auc_equals_scikit_learns_with_ties(pairs):
    truth, scores = map(np.array, zip(*pairs, (True, 2), (False, 2), strict=True))
    ours = detection_metrics(truth, scores, truth)["auc"]
    assert ours == pytest.approx(roc_auc_score(truth, scores))
    f1 = detection_metrics(truth, scores, scores > 2)["f1"]
    assert f1 == pytest.approx(f1_score(truth, scores > 2))
