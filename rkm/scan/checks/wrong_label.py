"""Images that look like another class than their own.

A reweighted LS-SVM (Suykens et al. 2002) predicts each image's class without that image and its
copies. A small set has one machine, whose leave-one-out predictions have a closed form. In a large
one, and for new images, each image has a machine of its own, fitted to its nearest neighbours.

The constants were chosen on photographs of flowers, CIFAR-10 and MNIST.
"""

import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rkm.io.labels import numbered
from rkm.numerics.neighbours import Neighbours, blocks, nearest_to
from rkm.scan.checks.base import CheckResult, Features, FitData, NotApplicable, directions, find

NO_CLASSES = "it needs two classes or more, as subfolders or from a table of labels"
DATE = re.compile(r"(19|20)\d\d([-_./ ](0\d|1[0-2])(?!\d)|(0\d|1[0-2])[0-3]\d(?!\d))")
MAX_WHOLE = 3000  # images for one machine; the time grows with its cube
NEAREST = 30  # for a local machine; more come nearer the one machine, at their cube in time
C = 3.0  # more follows the classes' borders more closely, and the wrong labels too
# By how much another class must lead an image's own, in a set's one machine and in local ones
WHOLE_LEAD, LOCAL_LEAD = 0.55, 0.65
DISTRUST = 0.9  # the score at which a label has lost all its weight in the second fit
GUESSES = 3  # classes kept for each image; the others count as 0
# A class can be told if this share of the way from chance to certainty is reached, and the set's
# classes if, besides, these many deviations rule out luck.
SKILL, DEVIATIONS = 0.3, 3
BLOCK = 500  # local machines solved at a time, which bounds their memory


class Guesses(NamedTuple):
    classes: np.ndarray  # (N, GUESSES), likeliest first
    shares: np.ndarray  # their predictions, in units of the lead

    def against(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest other class, and its lead."""
        mine = self.classes == own[:, None]
        rival = np.arange(len(own)), mine[:, 0].astype(int)
        return self.classes[rival], self.shares[rival] - (self.shares * mine).sum(1)


@dataclass(frozen=True)
class WrongLabel:
    MIN_IMAGES: ClassVar[int] = 20
    NEEDS: ClassVar[str] = "neighbours"

    names: np.ndarray  # of the classes, sorted
    telling: np.ndarray  # whether each can be told from the others
    keys: np.ndarray
    subjects: np.ndarray
    classes: np.ndarray  # -1 without a label
    weights: np.ndarray
    guessed: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, study: FitData) -> Self:
        assert study.neighbours is not None
        features, (names, classes) = study.features, numbered(study.features.labels)
        if names[0] == "":
            names, classes = names[1:], classes - 1
        if 2 * sum(bool(DATE.match(name)) for name in names) > len(names):
            raise NotApplicable("the labels are dates, which no picture predicts")
        subjects, once = directions(features.subjects), _once(classes, study.groups)
        if len(np.unique(classes[once])) < 2:
            raise NotApplicable(NO_CLASSES)
        weights = once.astype(float)
        for _ in range(2):
            if len(classes) <= MAX_WHOLE:
                guesses = _whole(subjects, classes, weights, study.groups, once)
            else:
                near = study.neighbours
                rows = np.where(study.groups[near.rows] == study.groups[:, None], -1, near.rows)
                guesses = _local(Neighbours(near.cosines, rows), subjects, classes, weights)
            weights = once * (1 - guesses.against(classes)[1] / DISTRUST).clip(1e-3, 1)
        telling = _telling(classes[once], guesses.classes[once, 0], len(names))
        return cls(names, telling, features.keys, subjects, classes, weights, *guesses)

    def judge(self, features: Features) -> CheckResult:
        """A fitted image that comes without a label has the one that it had."""
        places = find(self.keys, features.keys)
        own = find(self.names, features.labels)
        own = np.where((features.labels == "") & (places >= 0), self.classes[places], own)
        guesses = Guesses(self.guessed[places], self.shares[places])
        if (new := (places < 0) & (own >= 0)).any():
            near = nearest_to(directions(features.subjects[new]), self.subjects, NEAREST)
            local = _local(near, self.subjects, self.classes, self.weights)
            guesses.classes[new], guesses.shares[new] = local
        rivals, leads = guesses.against(own)
        judged = (own >= 0) & (rivals >= 0) & self.telling[own] & self.telling[rivals]
        better = np.where(judged & (leads > 0), self.names[rivals], "")
        reasons = np.where(better == "", "fits its class", "looks like the class " + better)
        return CheckResult(np.where(judged, leads.clip(min=0), 0).astype(float), reasons, better)


def _once(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether an image teaches: the first labelled one of each group whose labels agree."""
    labelled = np.flatnonzero(classes >= 0)
    _, first, own = np.unique(groups[labelled], return_index=True, return_inverse=True)
    quarrels = np.bincount(own, classes[labelled] != classes[labelled[first]][own], len(first))
    return np.isin(np.arange(len(classes)), labelled[first[quarrels == 0]])


def _whole(
    subjects: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    once: np.ndarray,
) -> Guesses:
    from rkm.machines.lssvm import LSSVMRegressor

    targets = (classes[:, None] == np.arange(max(GUESSES, classes.max() + 1))).astype(float)
    predicted = targets - LSSVMRegressor(C=C).loo_residuals(subjects, targets, weights)
    teachers = np.full(groups.max() + 1, -1)
    teachers[groups[once]] = np.flatnonzero(once)
    predicted = np.where(teachers[groups, None] < 0, predicted, predicted[teachers[groups]])
    numbers = np.arange(targets.shape[1])
    numbers = np.where(numbers > classes.max(), -1, numbers)
    return _best(np.broadcast_to(numbers, predicted.shape), predicted / WHOLE_LEAD)


def _local(
    near: Neighbours, subjects: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> Guesses:
    """A prediction is ∑ aᵢyᵢ over the neighbours, where (K + D⁻¹/C)a + b = k and ∑ aᵢ = 1."""
    parts = []
    for block in blocks(len(near.rows), BLOCK):
        rows, squares = (
            near.rows[block, :NEAREST],
            2 - 2 * near.cosines[block, :NEAREST].clip(-1, 1),
        )
        trust = np.where(rows < 0, 0, weights[rows])
        labels = np.where(trust > 0, classes[rows], -1)
        votes = trust / trust.sum(1, keepdims=True).clip(1e-9)
        # Where the neighbours agree, any such sum gives their class.
        if (split := ((labels != labels.max(1, keepdims=True)) & (trust > 0)).any(1)).any():
            votes[split] = _solved(subjects[rows[split]], squares[split], trust[split])
        same = labels[:, :, None] == labels[:, None]
        first = ~np.tril(same, -1).any(2)
        totals = np.where(first & (labels >= 0), (same * votes[:, None]).sum(2), 0)
        parts.append(_best(np.where(first, labels, -1), totals / LOCAL_LEAD))
    return Guesses(*map(np.concatenate, zip(*parts, strict=True)))


def _solved(neighbours: np.ndarray, squares: np.ndarray, trust: np.ndarray) -> np.ndarray:
    vectors, width = neighbours.astype(np.float32), squares.mean(1, keepdims=True) + 1e-6
    gram = np.exp((2 * vectors @ vectors.swapaxes(1, 2) - 2).clip(max=0) / width[..., None])
    system = gram + np.eye(trust.shape[1]) / (C * trust[:, None].clip(1e-9))
    sides = np.stack([np.exp(-squares / width), np.ones_like(squares)], 2)
    free, level = np.linalg.solve(system, sides).transpose(2, 0, 1)
    return free + level * ((1 - free.sum(1)) / level.sum(1))[:, None]


def _best(classes: np.ndarray, shares: np.ndarray) -> Guesses:
    order = np.argsort(-shares, axis=1, kind="stable")[:, :GUESSES]
    return Guesses(*(np.take_along_axis(part, order, 1) for part in (classes, shares)))


def _telling(classes: np.ndarray, guessed: np.ndarray, count: int) -> np.ndarray:
    """Chance, for a class, is how often it is guessed at all."""
    sizes, hits = np.bincount(classes, None, count), np.bincount(classes, guessed == classes, count)
    chance = np.bincount(guessed[guessed >= 0], None, count) / len(classes)
    expected = sizes * chance
    telling = hits - expected > SKILL * (sizes - expected)
    luck = DEVIATIONS * np.sqrt((expected * (1 - chance)).sum())
    if telling.sum() < 2 or hits.sum() - expected.sum() < luck:
        raise NotApplicable(
            f"the labels are unpredictable from the pictures ({hits.sum() / len(classes):.0%} "
            f"right, {expected.sum() / len(classes):.0%} by chance), so they may be no classes"
        )
    return telling
