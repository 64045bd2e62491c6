import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from rkm.machines import LSSVMRegressor
from rkm.numerics.neighbours import nearest
from rkm.scan.checks import wrong_label
from rkm.scan.checks.base import Features, FitData, NotApplicable, directions, unit
from rkm.scan.checks.wrong_label import WrongLabel

DIGITS, TRUTH = (part[:900] for part in load_digits(return_X_y=True))


def features(subjects, labels, first_key=0):
    keys, labels = np.arange(len(subjects), dtype=np.uint64) + first_key, np.array(labels, str)
    return Features(keys, subjects, subjects - 4, labels=labels.astype(object))


def fitted(given, groups=None):
    near = nearest(directions(given.subjects), wrong_label.NEAREST)
    groups = np.arange(len(given.keys)) if groups is None else groups
    return WrongLabel.fit(FitData(given, groups, neighbours=near, groups=groups))


@pytest.fixture(params=["one machine", "local machines"])
def either(request, monkeypatch):
    if request.param == "local machines":
        monkeypatch.setattr(wrong_label, "MAX_WHOLE", 0)


@given(st.integers(0, 1000))
def test_a_local_prediction_is_that_of_an_lssvm_on_the_neighbours(seed):
    rng = np.random.default_rng(seed)
    query, *others = unit(rng.normal(size=(13, 6)))
    others, trust, targets = np.array(others), rng.uniform(0.1, 1, 12), rng.normal(size=12)
    squares = np.square(others - query).sum(1)
    machine = LSSVMRegressor(C=wrong_label.C, sigma2=squares.mean()).fit(others, targets, trust)
    votes = wrong_label._solved(others[None], squares[None], trust[None])[0]
    assert votes @ targets == pytest.approx(machine.predict([query])[0], abs=1e-4)


@pytest.mark.parametrize("step", [50, 6])
def test_wrong_labels_are_found_and_put_right(either, step):
    wrong = np.arange(len(TRUTH)) % step == 0
    shifts = np.random.default_rng(0).integers(1, 10, len(TRUTH))
    given = features(DIGITS, (TRUTH + wrong * shifts) % 10)
    scores, _, better = fitted(given).judge(given)
    assert (scores[wrong] > 1).mean() > 0.75
    assert (scores[~wrong] > 1).mean() < 0.005
    found = wrong & (scores > 1)
    assert (better[found] == TRUTH[found].astype(str)).mean() > 0.97


def test_copies_do_not_vouch_for_each_other(either):
    rows = np.r_[: len(TRUTH), [0] * 15]
    subjects = DIGITS[rows] + np.random.default_rng(0).normal(0, 0.1, (len(rows), 64))
    given = features(subjects, np.where(rows == 0, 7, TRUTH[rows]))
    assert (fitted(given, rows).judge(given).scores[rows == 0] > 1).all()
    assert (fitted(given).judge(given).scores[rows == 0] < 1).all()


def test_new_images_are_judged_and_those_without_a_known_class_are_not(either):
    check = fitted(features(DIGITS[:-4], TRUTH[:-4]))
    zero = DIGITS[[0] * 4] + 0.1
    scores, reasons, better = check.judge(features(zero, ["0", "3", "", "cat"], 10**6))
    assert (scores > 1).tolist() == [False, True, False, False]
    assert (better[1], reasons[1]) == ("0", "looks like the class 0")


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.95, 0.05], [0.05] * 20])
@pytest.mark.parametrize("count", [30, 900])
def test_folders_that_say_nothing_of_the_pictures_are_recognised(either, shares, count):
    labels = np.r_[0, 1, np.random.default_rng(count).choice(len(shares), count - 2, p=shares)]
    with pytest.raises(NotApplicable, match="unpredictable"):
        fitted(features(DIGITS[:count], labels))


@pytest.mark.parametrize("pattern", ["2024-05-1{}", "2024051{}", "201{}/07", "2024_05_1{} zoo"])
def test_dates_are_no_classes_even_where_each_day_has_its_subject(pattern):
    with pytest.raises(NotApplicable, match="dates"):
        fitted(features(DIGITS, [pattern.format(digit) for digit in TRUTH]))


def test_a_folder_of_leftovers_is_not_emptied(either):
    leftovers = np.arange(len(TRUTH)) % 15 == 0
    given = features(DIGITS, np.where(leftovers, "unsorted", TRUTH.astype(str)))
    assert not fitted(given).judge(given).scores[leftovers].any()
