import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from rkm.machines import LSSVMRegressor
from rkm.scan.checks import wrong_label
from rkm.scan.checks.base import NotApplicable, unit
from rkm.scan.checks.wrong_label import WrongLabel
from tests.scan.checks.made_up import scanned_set

DIGITS, TRUTH = (part[:900] for part in load_digits(return_X_y=True))


def labelled(digits, labels, **more):
    return scanned_set(digits - 4, labels=labels, **more)


def scored(scanned):
    return WrongLabel.fit(scanned).score(scanned, {})


@pytest.fixture(params=["one machine", "local machines"])
def either(request, monkeypatch):
    if request.param == "local machines":
        monkeypatch.setattr(wrong_label, "SETTINGS", wrong_label.Settings(max_global=0))


@given(st.integers(0, 1000))
def test_a_local_prediction_is_that_of_an_lssvm_on_the_neighbours(seed):
    rng = np.random.default_rng(seed)
    query, *others = unit(rng.normal(size=(13, 6)))
    others, weights, targets = np.array(others), rng.uniform(0.1, 1, 12), rng.normal(size=12)
    squares = np.square(others - query).sum(1)
    machine = LSSVMRegressor(C=wrong_label.SETTINGS.C, sigma2=squares.mean())
    machine.fit(others, targets, weights)
    votes = wrong_label._votes(others[None], squares[None], weights[None])[0]
    assert votes @ targets == pytest.approx(machine.predict([query])[0], abs=1e-4)


@pytest.mark.parametrize("step", [50, 6])
def test_wrong_labels_are_found_and_put_right(either, step):
    wrong = np.arange(len(TRUTH)) % step == 0
    shifts = np.random.default_rng(0).integers(1, 10, len(TRUTH))
    result = scored(labelled(DIGITS, (TRUTH + wrong * shifts) % 10))
    scores, suggested = result.scores, result.columns["suggested_label"]
    assert (scores[wrong] > 1).mean() > 0.75
    assert (scores[~wrong] > 1).mean() < 0.005
    found = wrong & (scores > 1)
    assert (suggested[found] == TRUTH[found].astype(str)).mean() > 0.97


def test_copies_do_not_vouch_for_each_other(either):
    rows = np.r_[: len(TRUTH), [0] * 15]
    digits = DIGITS[rows] + np.random.default_rng(0).normal(0, 0.1, (len(rows), 64))
    labels = np.where(rows == 0, 7, TRUTH[rows])
    assert (scored(labelled(digits, labels, groups=rows)).scores[rows == 0] > 1).all()
    assert (scored(labelled(digits, labels)).scores[rows == 0] < 1).all()


def test_new_images_are_scored_and_those_without_a_known_class_are_not(either):
    check = WrongLabel.fit(labelled(DIGITS[:-4], TRUTH[:-4]))
    zero = DIGITS[[0] * 4] + 0.1
    result = check.score(labelled(zero, ["0", "3", "", "cat"], first_key=10**6), {})
    assert (result.scores > 1).tolist() == [False, True, False, False]
    assert result.columns["suggested_label"][1] == "0"
    assert result.reasons[1] == "looks like the class 0"


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.95, 0.05], [0.05] * 20])
@pytest.mark.parametrize("count", [30, 900])
def test_folders_that_say_nothing_of_the_images_are_recognised(either, shares, count):
    labels = np.r_[0, 1, np.random.default_rng(count).choice(len(shares), count - 2, p=shares)]
    with pytest.raises(NotApplicable, match="unpredictable"):
        WrongLabel.fit(labelled(DIGITS[:count], labels))


@pytest.mark.parametrize("pattern", ["2024-05-1{}", "2024051{}", "201{}/07", "2024_05_1{} zoo"])
def test_dates_are_no_classes_even_where_each_day_has_its_topic(pattern):
    with pytest.raises(NotApplicable, match="dates"):
        WrongLabel.fit(labelled(DIGITS, [pattern.format(digit) for digit in TRUTH]))


def test_a_folder_of_leftovers_is_not_emptied(either):
    leftovers = np.arange(len(TRUTH)) % 15 == 0
    result = scored(labelled(DIGITS, np.where(leftovers, "unsorted", TRUTH.astype(str))))
    assert not result.scores[leftovers].any()
    assert "left 60 images unchecked" in result.note
    assert "'unsorted'" in result.note
