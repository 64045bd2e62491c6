import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from rkm.numerics import feedback
from rkm.numerics.feedback import Decisions, Prior, rank
from rkm.numerics.similarity import Views

COUNT = 600
ROWS = np.arange(COUNT)  # They are in the scan's order, and it flags the first 30.
NONE = np.zeros(COUNT, bool)
PRIOR = Prior(ROWS, np.empty((COUNT, 0)), ROWS < 30, [], np.full(COUNT, -1))
RNG = np.random.default_rng(0)
SUBJECTS, TEXTURES = RNG.integers(10, size=(2, COUNT))
VIEWS = Views.of(*(np.eye(24)[x] + RNG.normal(0, 0.15, (COUNT, 24)) for x in (SUBJECTS, TEXTURES)))


def ranked(kept=(), rejected=(), prior=PRIOR):
    decided = np.isin(ROWS, kept), np.isin(ROWS, rejected)
    return rank(VIEWS, prior, Decisions(*decided, ROWS * 0, ROWS * 0))


def suspects_of(ranking):
    return {x: y for each in ranking.like_rejected for x, y in each.suspects(VIEWS).items()}


def found_in_fifty_views(bad, rejects):
    seen = []
    for _ in range(5):
        seen += ranked(*([x for x in seen if rejects[x] == y] for y in (0, 1))).order[:10].tolist()
    return bad[seen].sum()


@pytest.mark.parametrize("label_noise", [0, 0.1])
@pytest.mark.parametrize("kinds", [SUBJECTS, TEXTURES])
def test_a_preference_in_subject_or_texture_is_learnt(kinds, label_noise):
    bad = [kinds == kind for kind in range(4)]
    flipped = np.random.default_rng(1).random(COUNT) < label_noise
    found = sum(found_in_fifty_views(each, each ^ flipped) for each in bad)
    assert found >= 3 * sum(each[:50].sum() for each in bad)


def test_the_order_of_a_scan_that_is_right_stays():
    assert_array_equal(ranked().order, ROWS)
    ranking = ranked(rejected=ROWS[:20])
    assert_array_equal(ranking.order[:50], ROWS[20:70])
    assert not suspects_of(ranking)


def test_six_rejections_bring_up_their_like_and_name_one_of_them():
    shown = ROWS[SUBJECTS == 3][-6:]
    ranking = ranked(rejected=shown)
    suspects = suspects_of(ranking)
    assert set(SUBJECTS[ranking.order[:10]]) == set(SUBJECTS[list(suspects)]) == {3}
    assert len(suspects) > 40
    assert set(suspects.values()) <= set(shown)


@given(st.integers(0, 1000))
def test_rejections_at_random_make_no_suspects(seed):
    rejected = np.random.default_rng(seed).permutation(COUNT)[:20]
    assert not suspects_of(ranked(rejected=rejected))


def test_images_like_the_kept_ones_sink():
    alike, others = ROWS[SUBJECTS == 3], ROWS[SUBJECTS != 3]
    worst = np.c_[alike[:15], others[:15]].ravel()
    prior = Prior(
        np.r_[worst, np.setdiff1d(ROWS, worst)],
        PRIOR.checks,
        np.isin(ROWS, worst),
        [],
        PRIOR.groups,
    )
    order = ranked(alike[:6], others[:6], prior).order
    places = np.argsort(np.r_[order, alike[:6], others[:6]])
    assert np.median(places[alike[6:15]]) > 3 * np.median(places[others[6:15]])


def test_rejecting_spare_copies_or_for_another_finding_teaches_nothing():
    shown, originals = ROWS[SUBJECTS == 3][-6:], ROWS[SUBJECTS == 3][-12:-6]
    groups = np.full(COUNT, -1)
    groups[shown] = groups[originals] = originals
    copies = PRIOR._replace(groups=groups)
    leaks = PRIOR._replace(other_findings=[np.isin(ROWS, shown)])
    for prior, rejected in ((copies, shown), (copies, originals), (leaks, shown)):
        ranking = ranked(rejected=rejected, prior=prior)
        assert_array_equal(ranking.order, np.setdiff1d(ROWS, rejected))
        assert not ranking.like_rejected
    whole_groups = ranked(rejected=[*shown, *originals], prior=copies)
    assert sorted(whole_groups.like_rejected[0].examples) == sorted(originals)


def test_a_copy_stays_in_front_although_its_like_is_kept():
    prior = PRIOR._replace(
        has_visual_finding=PRIOR.has_visual_finding & (ROWS > 0), other_findings=[ROWS == 0]
    )
    assert ranked(ROWS[SUBJECTS[0] == SUBJECTS][1:20], prior=prior).order[0] == 0


def test_a_bulk_decision_does_not_drown_a_few_single_ones(monkeypatch):
    monkeypatch.setattr(feedback, "SETTINGS", feedback.Settings(max_examples=24))
    prior = PRIOR._replace(has_visual_finding=ROWS < 200)
    order = ranked(rejected=[*ROWS[:200], *ROWS[SUBJECTS == 3][-6:]], prior=prior).order
    assert (SUBJECTS[order[:10]] == 3).sum() >= 8


def test_relabels_raise_their_like_in_the_old_class_alone():
    classes = ROWS % 2
    kept = np.isin(ROWS, ROWS[(SUBJECTS == 3) & (classes == 0)][-6:])
    ranking = rank(VIEWS, PRIOR, Decisions(kept, NONE, classes, np.where(kept, 7, classes)))
    (resemblance,) = ranking.like_relabelled
    suspects = list(resemblance.suspects(VIEWS))
    assert len(suspects) > 10
    assert {*zip(SUBJECTS[suspects], classes[suspects], strict=True)} == {(3, 0)}
    assert set(suspects) <= set(ranking.order[:60])


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4), min_size=1, max_size=12))
def test_any_review_gets_each_undecided_image_once(images):
    states, classes, findings, features = np.array(images).T
    rows = np.arange(len(images))
    views = Views.of(*[np.eye(3, dtype=np.float16)[features, 1:]] * 2)  # The first is all zeros.
    checks = np.where(views.known, -rows, np.nan)[:, None]
    prior = Prior(rows, checks, findings == 1, [findings == 2], rows * 0 - 1)
    decisions = Decisions(states == 1, states == 2, classes, np.where(states == 1, 0, classes))
    assert sorted(rank(views, prior, decisions).order) == rows[states == 0].tolist()
