import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import softmax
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
    others, may_vote, targets = np.array(others), rng.permutation(12) < 9, rng.normal(size=12)
    squares = np.square(others - query).sum(1)
    machine = LSSVMRegressor(C=wrong_label.SETTINGS.C, sigma2=squares.mean())
    machine.fit(others[may_vote], targets[may_vote])
    votes = wrong_label._votes(others[None], squares[None], may_vote[None])[0]
    assert votes @ targets == pytest.approx(machine.predict([query])[0], abs=1e-4)


@given(st.integers(0, 1000), st.integers(2, 8))
def test_the_local_candidates_are_the_classes_with_most_votes(seed, n_classes):
    rng = np.random.default_rng(seed)
    targets, votes = rng.dirichlet([1] * n_classes, 9), rng.normal(size=(4, 6))
    rows = rng.integers(9, size=votes.shape)
    totals = np.einsum("in,inc->ic", votes, targets[rows])
    found = wrong_label._predict_locally(rows, votes, csr_array(targets))
    kept = min(n_classes, wrong_label.SETTINGS.n_candidates)
    assert (found.classes[:, :kept] == np.argsort(-totals)[:, :kept]).all()
    assert found.predictions[:, :kept] == pytest.approx(-np.sort(-totals)[:, :kept])
    assert (found.classes[:, kept:] == -1).all()


@pytest.mark.parametrize("rate", [0, 0.05, 0.3])
def test_the_rate_of_random_errors_leaves_out_those_of_the_machine(rate):
    rng = np.random.default_rng(0)
    predictions = rng.dirichlet([0.3] * 4, 5000)
    truth = rng.multinomial(1, softmax(8 * predictions, axis=1)).argmax(1)
    assert (truth != predictions.argmax(1)).mean() > 0.1
    given = (truth + (rng.random(5000) < rate) * rng.integers(1, 4, 5000)) % 4
    candidates = wrong_label._best(csr_array(predictions))
    estimate = wrong_label._random_error_rate(candidates, given, np.ones(5000))
    assert estimate == pytest.approx(rate, abs=0.025)


def overlapping(seed, spread):
    """Five Gaussian classes, with the class that lies next nearest to each point."""
    rng, truth = np.random.default_rng(seed), np.arange(600) % 5
    points = np.eye(5, 8)[truth] + rng.normal(0, spread, (600, 8))
    return points, truth, np.where(np.eye(5)[truth], -np.inf, points[:, :5]).argmax(1)


def test_the_threshold_falls_where_similar_classes_are_confused(either):
    points, truth, similar = overlapping(0, 0.25)
    wrong = np.random.default_rng(1).random(600) < 0.3
    clean, noisy = (scanned_set(points, labels=x) for x in (truth, np.where(wrong, similar, truth)))
    assert WrongLabel.fit(noisy).threshold < WrongLabel.fit(clean).threshold / 2
    flags = scored(noisy).scores > 1
    assert 2 * (flags & wrong).sum() / (flags.sum() + wrong.sum()) > 0.7


def test_classes_that_merely_overlap_stay_quiet(either):
    points, truth, _ = overlapping(0, 0.5)
    assert (points[:, :5].argmax(1) != truth).mean() > 0.15
    assert (scored(scanned_set(points, labels=truth)).scores > 1).mean() < 0.03


def test_one_replaced_image_changes_few_other_flags(either):
    labels = (TRUTH + (np.arange(len(TRUTH)) % 6 == 0) * 3) % 10
    first, second = (scored(labelled(DIGITS[x], labels[x])) for x in (np.s_[1:], np.s_[:-1]))
    assert ((first.scores[:-1] > 1) != (second.scores[1:] > 1)).mean() <= 0.005


@pytest.mark.parametrize("step", [50, 6, 3])
def test_wrong_labels_are_found_and_put_right(either, step):
    wrong = np.arange(len(TRUTH)) % step == 0
    shifts = np.random.default_rng(0).integers(1, 10, len(TRUTH))
    result = scored(labelled(DIGITS, (TRUTH + wrong * shifts) % 10))
    scores, suggested = result.scores, result.columns["suggested_label"]
    assert (scores[wrong] > 1).mean() > 0.9
    assert (scores[~wrong] > 1).mean() < 0.02
    assert np.median(scores[~wrong]) < 0.01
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
