"""The check `wrong_label`: images that look like another class than their own.

A reweighted LS-SVM (Suykens et al. 2002) predicts each image's class without that image and its
copies. A small set has one global machine, whose leave-one-out predictions have a closed form. In a
large set, and for new images, each image has a local machine that is fitted to its neighbours.
"""

import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rkm.io.labels import numbered
from rkm.numerics.neighbours import Neighbours, blocks, nearest_to
from rkm.scan.checks.base import (
    CheckResult,
    NotApplicable,
    Results,
    find,
    score_in_blocks,
    unit_in_blocks,
)
from rkm.scan.scanned_set import N_NEIGHBOURS, Features, ScannedSet
from rkm.utils.progress import plural

NO_CLASSES = "it needs two classes or more, as subfolders or from a table of labels"
DATE = re.compile(r"(19|20)\d\d([-_./ ](0\d|1[0-2])(?!\d)|(0\d|1[0-2])[0-3]\d(?!\d))")
BLOCK = 500  # This many local machines are solved at a time, which bounds their memory.
CLASSES_NAMED = 3  # in the note on unchecked classes


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen on photographs of flowers, on CIFAR-10 and on MNIST."""

    # Up to this many images get the global machine, whose time grows with the cube of their number.
    max_global: int = 3000
    # With more neighbours a local machine comes nearer to the global one, again at a cubic cost.
    n_neighbours: int = N_NEIGHBOURS
    # A larger C follows the borders of the classes more closely, and the wrong labels too.
    C: float = 3.0
    # Another class must lead an image's own by this much, in the global machine and in a local one.
    # Less finds more wrong labels, and flags more images that are merely hard.
    global_lead: float = 0.55
    local_lead: float = 0.65
    # At this score a label has lost all its weight in the second fit. Less removes the wrong
    # labels' pull sooner, and that of hard images with it.
    zero_weight_score: float = 0.9
    # This many classes are kept for each image, to save memory. The others count as predicted at 0.
    n_candidates: int = 3
    # A class is checked if its recall is this share of the way from chance to 1. With less, a
    # folder of leftovers would be flagged image by image.
    min_skill: float = 0.3
    # The whole set is checked if its right predictions exceed chance by this many deviations.
    luck_deviations: float = 3


SETTINGS = Settings()


class Candidates(NamedTuple):
    """The likeliest classes of each image, in descending order."""

    classes: np.ndarray  # (N, n_candidates), with -1 where there is no further class
    predictions: np.ndarray  # in units of the lead that flags an image

    def rivals(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each image's likeliest class other than `own`, and its lead over that one."""
        is_own = self.classes == own[:, None]
        rival = np.arange(len(own)), is_own[:, 0].astype(int)
        return self.classes[rival], self.predictions[rival] - (self.predictions * is_own).sum(1)


@dataclass(frozen=True)
class WrongLabel:
    """The first two arrays have a row for each class, and the rest one for each fitted image."""

    MIN_IMAGES: ClassVar[int] = 20

    names: np.ndarray  # sorted
    is_predictable: np.ndarray  # whether the class can be told from the others
    keys: np.ndarray
    embeddings: np.ndarray
    classes: np.ndarray  # -1 for an image without a label
    weights: np.ndarray
    candidate_classes: np.ndarray
    candidate_predictions: np.ndarray

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        if not scanned.has_classes():
            raise NotApplicable(NO_CLASSES)
        features = scanned.distinct_features()
        names, classes = numbered(_agreed_labels(features, scanned.features))
        if names[0] == "":
            names, classes = names[1:], classes - 1
        if 2 * sum(bool(DATE.match(name)) for name in names) > len(names):
            raise NotApplicable("the labels are dates, which no image predicts")
        groups = scanned.distinct_copies.groups
        is_training = _training_mask(classes, groups)
        if len(np.unique(classes[is_training])) < 2:
            raise NotApplicable(NO_CLASSES)
        embeddings = unit_in_blocks(features.embeddings)
        weights = is_training.astype(float)
        for _ in range(2):
            if len(classes) <= SETTINGS.max_global:
                candidates = _predict_globally(embeddings, classes, weights, groups, is_training)
            else:
                neighbours = _without_copies(scanned.neighbours, groups)
                candidates = _predict_locally(neighbours, embeddings, classes, weights)
            leads = candidates.rivals(classes)[1]
            weights = is_training * (1 - leads / SETTINGS.zero_weight_score).clip(1e-3, 1)
        predicted = candidates.classes[is_training, 0]
        is_predictable = _predictable_classes(classes[is_training], predicted, len(names))
        return cls(names, is_predictable, features.keys, embeddings, classes, weights, *candidates)

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        result = score_in_blocks(self._score_block, scanned.features)
        return result._replace(note=self._note_on_unchecked(scanned.features.labels))

    def _score_block(self, features: Features) -> CheckResult:
        places = find(self.keys, features.keys)
        own = find(self.names, features.labels)
        # A fitted image that comes without a label has the one that it was fitted with.
        own = np.where((features.labels == "") & (places >= 0), self.classes[places], own)
        candidates = Candidates(self.candidate_classes[places], self.candidate_predictions[places])
        is_new = (places < 0) & (own >= 0)
        if is_new.any():
            queries = unit_in_blocks(features.embeddings[is_new])
            neighbours = nearest_to(queries, self.embeddings, SETTINGS.n_neighbours)
            local = _predict_locally(neighbours, self.embeddings, self.classes, self.weights)
            candidates.classes[is_new], candidates.predictions[is_new] = local
        rivals, leads = candidates.rivals(own)
        is_checked = (own >= 0) & (rivals >= 0)
        is_checked &= self.is_predictable[own] & self.is_predictable[rivals]
        scores = np.where(is_checked, leads.clip(min=0), 0).astype(float)
        suggested = np.where(is_checked & (leads > 0), self.names[rivals], "")
        reasons = np.where(suggested == "", "fits its class", "looks like the class " + suggested)
        return CheckResult(scores, reasons, {"suggested_label": suggested})

    def _note_on_unchecked(self, labels: np.ndarray) -> str:
        """Name the classes among these labels that cannot be told from the others, if any."""
        unchecked = set(labels) - {"", *self.names[self.is_predictable]}
        if not unchecked:
            return ""
        count = sum(label in unchecked for label in labels)
        names = ", ".join(map(repr, sorted(unchecked)[:CLASSES_NAMED]))
        if len(unchecked) > CLASSES_NAMED:
            names += f" and {len(unchecked) - CLASSES_NAMED:,} more"
        return (
            f"it left {plural(count, 'image')} unchecked, since it could not learn to tell "
            f"{names} from the other classes"
        )


def _agreed_labels(distinct: Features, every: Features) -> np.ndarray:
    """Return the distinct images' labels. One whose exact copies disagree with it gets none."""
    labels = distinct.labels.copy()
    places = np.searchsorted(distinct.keys, every.keys)
    labels[places[labels[places] != every.labels]] = ""
    return labels


def _training_mask(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the first labelled image of each group of copies, if the group's labels agree."""
    labelled = np.flatnonzero(classes >= 0)
    _, firsts, group_of = np.unique(groups[labelled], return_index=True, return_inverse=True)
    differs = classes[labelled] != classes[labelled[firsts]][group_of]
    conflicts = np.bincount(group_of, differs, len(firsts))
    return np.isin(np.arange(len(classes)), labelled[firsts[conflicts == 0]])


def _without_copies(neighbours: Neighbours, groups: np.ndarray) -> Neighbours:
    """Strike each image's own copies from its neighbours, so that they cannot vouch for it."""
    is_copy = groups[neighbours.rows] == groups[:, None]
    return Neighbours(neighbours.cosines, np.where(is_copy, -1, neighbours.rows))


def _predict_globally(
    embeddings: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    is_training: np.ndarray,
) -> Candidates:
    """Return the leave-one-out predictions of one machine. A copy gets those of its group."""
    from rkm.machines.lssvm import LSSVMRegressor  # It loads scikit-learn, which takes a second.

    numbers = np.arange(max(SETTINGS.n_candidates, classes.max() + 1))
    targets = (classes[:, None] == numbers).astype(float)
    predictions = targets - LSSVMRegressor(C=SETTINGS.C).loo_residuals(embeddings, targets, weights)
    training_row_of_group = np.full(groups.max() + 1, -1)
    training_row_of_group[groups[is_training]] = np.flatnonzero(is_training)
    rows = training_row_of_group[groups]
    predictions = np.where(rows[:, None] < 0, predictions, predictions[rows])
    numbers = np.where(numbers > classes.max(), -1, numbers)
    return _best(np.broadcast_to(numbers, predictions.shape), predictions / SETTINGS.global_lead)


def _predict_locally(
    neighbours: Neighbours, embeddings: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> Candidates:
    """Predict ∑ aᵢyᵢ over each image's neighbours, whose places in the other arrays are given."""
    parts = []
    for block in blocks(len(neighbours.rows), BLOCK):
        rows = neighbours.rows[block, : SETTINGS.n_neighbours]
        squares = 2 - 2 * neighbours.cosines[block, : SETTINGS.n_neighbours].clip(-1, 1)
        own_weights = np.where(rows < 0, 0, weights[rows])
        labels = np.where(own_weights > 0, classes[rows], -1)
        # Where the neighbours agree, any votes that sum to 1 give their class without a solve.
        votes = own_weights / own_weights.sum(1, keepdims=True).clip(1e-9)
        disagree = ((labels != labels.max(1, keepdims=True)) & (own_weights > 0)).any(1)
        if disagree.any():
            votes[disagree] = _votes(
                embeddings[rows[disagree]], squares[disagree], own_weights[disagree]
            )
        # Each class's total stands at the first neighbour that has the class.
        same = labels[:, :, None] == labels[:, None]
        is_first = ~np.tril(same, -1).any(2)
        totals = np.where(is_first & (labels >= 0), (same * votes[:, None]).sum(2), 0)
        parts.append(_best(np.where(is_first, labels, -1), totals / SETTINGS.local_lead))
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


def _votes(neighbours: np.ndarray, squares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Solve (K + D⁻¹/C)a + b = k with ∑ aᵢ = 1 for each image, and return a.

    neighbours: (N, n, d), at unit length. squares: (N, n), their squared distances from the image,
    whose mean is the width of the Gaussian kernel. weights: (N, n), the diagonal of D.
    """
    vectors = neighbours.astype(np.float32)
    width = squares.mean(1, keepdims=True) + 1e-6
    gram = np.exp((2 * vectors @ vectors.swapaxes(1, 2) - 2).clip(max=0) / width[..., None])
    system = gram + np.eye(weights.shape[1]) / (SETTINGS.C * weights[:, None].clip(1e-9))
    right_sides = np.stack([np.exp(-squares / width), np.ones_like(squares)], 2)
    without_bias, per_bias = np.linalg.solve(system, right_sides).transpose(2, 0, 1)
    return without_bias + per_bias * ((1 - without_bias.sum(1)) / per_bias.sum(1))[:, None]


def _best(classes: np.ndarray, predictions: np.ndarray) -> Candidates:
    order = np.argsort(-predictions, axis=1, kind="stable")[:, : SETTINGS.n_candidates]
    return Candidates(*(np.take_along_axis(part, order, 1) for part in (classes, predictions)))


def _predictable_classes(classes: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Mark the classes that are predicted better than by chance, or raise NotApplicable.

    The chance of a class is how often it is predicted at all.
    """
    sizes = np.bincount(classes, minlength=count)
    hits = np.bincount(classes, predicted == classes, count)
    chance = np.bincount(predicted[predicted >= 0], minlength=count) / len(classes)
    expected = sizes * chance
    is_predictable = hits - expected > SETTINGS.min_skill * (sizes - expected)
    luck = SETTINGS.luck_deviations * np.sqrt((expected * (1 - chance)).sum())
    if is_predictable.sum() < 2 or hits.sum() - expected.sum() < luck:
        raise NotApplicable(
            f"the labels are unpredictable from the images ({hits.sum() / len(classes):.0%} "
            f"right, {expected.sum() / len(classes):.0%} by chance), so they may be no classes"
        )
    return is_predictable
