"""The check `wrong_label`: images that look like another class than their own.

An LS-SVM (Suykens et al. 2002) predicts each image's class without that image and its copies, and
again after the doubtful labels have been corrected. A small set has one global machine, whose
leave-one-out predictions have a closed form. In a large set each image has a local machine that is
fitted to its neighbours. The threshold follows from how many labels are wrong, and in what way.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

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
from rkm.utils.progress import first_few, plural

if TYPE_CHECKING:
    from rkm.machines.lssvm import LSSVMRegressor

NO_CLASSES = "it needs two classes or more, as subfolders or from a table of labels"
DATE = re.compile(r"(19|20)\d\d([-_./ ](0\d|1[0-2])(?!\d)|(0\d|1[0-2])[0-3]\d(?!\d))")
BLOCK = 500  # This many local machines are solved at a time, which bounds their memory.


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen on photographs of flowers, and on CIFAR-10 with crowd labels."""

    # Up to this many images get the global machine, whose time grows with the cube of their number.
    max_global: int = 3000
    # A larger C follows the borders of the classes more closely, and the wrong labels too.
    C: float = 3.0
    # A label passes wholly to a class that leads it by this much, for the second prediction. Less
    # removes the wrong labels' pull sooner, and that of hard images with it.
    correcting_lead: float = 0.5
    # This is added to both predictions in the odds. Less favours labels that nothing supports, as
    # random errors are, and more favours a strong rival, as people's errors have.
    smoothing: float = 0.2
    # The threshold for the odds lies in this range. At its top only plain errors are flagged.
    min_threshold: float = 1.2
    max_threshold: float = 4.0
    # At this much confusion the threshold would reach even odds. Less finds more of people's
    # errors, and flags more images that are merely hard.
    full_confusion: float = 0.011
    # At most this many labels are flagged for each random error. More finds more of people's
    # errors, and makes a clean set of overlapping classes less quiet.
    max_per_random_error: float = 4
    # This many classes are kept for each image, to save memory. The others count as predicted at 0.
    n_candidates: int = 5
    # A class's skill is how far its recall is along the way from chance to 1. Its scores fade in
    # over this range. With less, a folder of leftovers would be flagged image by image.
    skill_range: tuple[float, float] = (0.15, 0.3)
    # The whole set is checked if its right predictions exceed chance by this many deviations.
    luck_deviations: float = 3


SETTINGS = Settings()


class Candidates(NamedTuple):
    """The likeliest classes of each image, in descending order."""

    classes: np.ndarray  # (N, n_candidates), with -1 where there is no further class
    predictions: np.ndarray  # of targets that are 1 for an image's class and 0 for the others

    def take(self, rows: np.ndarray) -> "Candidates":
        return Candidates(self.classes[rows], self.predictions[rows])

    def support(self, own: np.ndarray) -> np.ndarray:
        """Return the prediction for each image's class in `own`."""
        return (self.predictions * (self.classes == own[:, None])).sum(1)

    def rivals(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each image's likeliest class other than `own`, and the prediction for it."""
        rival = np.arange(len(own)), (self.classes[:, 0] == own).astype(int)
        return self.classes[rival], self.predictions[rival]

    def leads(self, own: np.ndarray) -> np.ndarray:
        """Return how far the rival's prediction exceeds that for `own`."""
        return self.rivals(own)[1] - self.support(own)

    def odds(self, own: np.ndarray) -> np.ndarray:
        """Return how many times as likely the rival is as `own`."""
        rival, support = self.rivals(own)[1].clip(min=0), self.support(own).clip(min=0)
        return (rival + SETTINGS.smoothing) / (support + SETTINGS.smoothing)


@dataclass(frozen=True)
class WrongLabel:
    """The first two arrays have a row for each class, and the others one for each fitted image."""

    MIN_IMAGES: ClassVar[int] = 20

    names: np.ndarray  # sorted
    reliability: np.ndarray  # from 0 for a class that cannot be told from the others, to 1
    keys: np.ndarray
    embeddings: np.ndarray
    classes: np.ndarray  # -1 for an image without a label
    is_training: np.ndarray
    targets: csr_array  # the corrected labels, with a column for each class
    candidates: Candidates
    typical_odds: float
    threshold: float  # for the odds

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
        is_global = len(classes) <= SETTINGS.max_global
        if not is_global:
            neighbours = _without_copies(scanned.neighbours, groups)
            votes = _local_votes(neighbours, embeddings, classes, is_training)

        def predict(targets: csr_array) -> Candidates:
            if is_global:
                return _predict_globally(embeddings, targets, groups, is_training)
            return _predict_locally(neighbours.rows, votes, targets)

        first = predict(_one_hot(classes, is_training.astype(float), len(names)))
        targets = _corrected(first, classes, is_training, len(names))
        candidates = predict(targets)
        first, second = first.take(is_training), candidates.take(is_training)
        own = classes[is_training]
        # Only the first predictions can measure skill. An image's label has a part in how those
        # of the others are corrected, and so a little of it is in the image's second prediction.
        reliability = _reliability(own, first.classes[:, 0], len(names))
        weights = reliability[own]
        # The first predictions hide errors that all go one way, and the second very frequent ones.
        error_rate = sum(_random_error_rate(each, own, weights) for each in (first, second)) / 2
        odds = second.odds(own)
        return cls(
            names,
            reliability,
            features.keys,
            embeddings,
            classes,
            is_training,
            targets,
            candidates,
            typical_odds=float(np.median(odds[odds <= 1])),
            threshold=_threshold(second, own, weights, error_rate),
        )

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        result = score_in_blocks(self._score_block, scanned.features)
        return result._replace(note=self._note_on_unchecked(scanned.features.labels))

    def _score_block(self, features: Features) -> CheckResult:
        places = find(self.keys, features.keys)
        own = find(self.names, features.labels)
        # A fitted image that comes without a label has the one that it was fitted with.
        own = np.where((features.labels == "") & (places >= 0), self.classes[places], own)
        candidates = self.candidates.take(places)
        is_new = (places < 0) & (own >= 0)
        if is_new.any():
            new = self._predict_new(unit_in_blocks(features.embeddings[is_new]))
            candidates.classes[is_new], candidates.predictions[is_new] = new
        rivals, odds = candidates.rivals(own)[0], candidates.odds(own)
        scores = (odds - self.typical_odds).clip(min=0) / (self.threshold - self.typical_odds)
        reliability = np.minimum(self.reliability[own], self.reliability[rivals])
        scores = np.where((own >= 0) & (rivals >= 0), scores * reliability, 0).astype(float)
        suggested = np.where((scores > 0) & (odds > 1), self.names[rivals], "")
        reasons = np.where(odds > 1, "looks like the class ", "also resembles the class ")
        reasons = np.where(scores > 0, reasons + self.names[rivals], "fits its class")
        return CheckResult(scores, reasons, {"suggested_label": suggested})

    def _predict_new(self, queries: np.ndarray) -> Candidates:
        """Use the same kind of machine as the fitted images had, so that the threshold holds."""
        if len(self.classes) <= SETTINGS.max_global:
            return _best(csr_array(self._global_machine.predict(queries)))
        neighbours = nearest_to(queries, self.embeddings, N_NEIGHBOURS)
        votes = _local_votes(neighbours, self.embeddings, self.classes, self.is_training)
        return _predict_locally(neighbours.rows, votes, self.targets)

    @cached_property
    def _global_machine(self) -> "LSSVMRegressor":
        weights = self.is_training.astype(float)
        return _machine().fit(self.embeddings, self.targets.toarray(), weights)

    def _note_on_unchecked(self, labels: np.ndarray) -> str:
        """Name the classes among these labels that cannot be told from the others, if any."""
        unchecked = set(labels) - {"", *self.names[self.reliability > 0]}
        if not unchecked:
            return ""
        count = sum(label in unchecked for label in labels)
        return (
            f"it left {plural(count, 'image')} unchecked, since it could not learn to tell "
            f"{first_few(sorted(unchecked))} from the other classes"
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


def _one_hot(classes: np.ndarray, values: np.ndarray, count: int) -> csr_array:
    """Return a row for each image, with its value in the column of its class."""
    rows = np.flatnonzero(values)
    return csr_array((values[rows], (rows, classes[rows])), (len(classes), count))


def _corrected(
    candidates: Candidates, classes: np.ndarray, is_training: np.ndarray, count: int
) -> csr_array:
    """Return targets in which a share of each label has passed to the rival, if that leads."""
    rivals = candidates.rivals(classes)[0]
    shares = (candidates.leads(classes) / SETTINGS.correcting_lead).clip(0, 1)
    shares *= is_training & (rivals >= 0)
    return _one_hot(classes, is_training - shares, count) + _one_hot(rivals, shares, count)


def _machine() -> "LSSVMRegressor":
    from rkm.machines.lssvm import LSSVMRegressor  # It loads scikit-learn, which takes a second.

    return LSSVMRegressor(C=SETTINGS.C)


def _predict_globally(
    embeddings: np.ndarray, targets: csr_array, groups: np.ndarray, is_training: np.ndarray
) -> Candidates:
    """Return the leave-one-out predictions of one machine. A copy gets those of its group."""
    dense = targets.toarray()
    predictions = dense - _machine().loo_residuals(embeddings, dense, is_training.astype(float))
    training_row_of_group = np.full(groups.max() + 1, -1)
    training_row_of_group[groups[is_training]] = np.flatnonzero(is_training)
    rows = training_row_of_group[groups]
    return _best(csr_array(np.where(rows[:, None] < 0, predictions, predictions[rows])))


def _local_votes(
    neighbours: Neighbours, embeddings: np.ndarray, classes: np.ndarray, is_training: np.ndarray
) -> np.ndarray:
    """Return the vote aᵢ of each neighbour, with which a local machine predicts ∑ aᵢyᵢ."""
    every = np.empty(neighbours.rows.shape, np.float32)
    for block in blocks(len(every), BLOCK):
        rows = neighbours.rows[block]
        squares = 2 - 2 * neighbours.cosines[block].clip(-1, 1)
        may_vote = (rows >= 0) & is_training[rows]
        labels = np.where(may_vote, classes[rows], -1)
        # Where the neighbours agree, any votes that sum to 1 give their class without a solve.
        votes = may_vote / may_vote.sum(1, keepdims=True).clip(1)
        disagree = ((labels != labels.max(1, keepdims=True)) & may_vote).any(1)
        if disagree.any():
            votes[disagree] = _votes(
                embeddings[rows[disagree]], squares[disagree], may_vote[disagree]
            )
        every[block] = votes * may_vote
    return every


def _votes(neighbours: np.ndarray, squares: np.ndarray, may_vote: np.ndarray) -> np.ndarray:
    """Solve (K + I/C)a + b = k with ∑ aᵢ = 1 for each image, and return a.

    neighbours: (N, n, d), at unit length. squares: (N, n), their squared distances from the image,
    whose mean is the width of the Gaussian kernel. may_vote: (N, n), which of them take part.
    """
    vectors = neighbours.astype(np.float32)
    width = squares.mean(1, keepdims=True) + 1e-6
    gram = np.exp((2 * vectors @ vectors.swapaxes(1, 2) - 2).clip(max=0) / width[..., None])
    # A tiny C takes away a neighbour's vote, and leaves all the systems of one size.
    system = gram + np.eye(may_vote.shape[1]) / (SETTINGS.C * np.where(may_vote, 1, 1e-9)[:, None])
    right_sides = np.stack([np.exp(-squares / width), np.ones_like(squares)], 2)
    without_bias, per_bias = np.linalg.solve(system, right_sides).transpose(2, 0, 1)
    return without_bias + per_bias * ((1 - without_bias.sum(1)) / per_bias.sum(1))[:, None]


def _predict_locally(rows: np.ndarray, votes: np.ndarray, targets: csr_array) -> Candidates:
    """Sum the targets of each image's neighbours, which are at `rows`, by their votes."""
    parts = []
    for block in blocks(len(rows)):
        images, places = np.nonzero(votes[block])
        entries = votes[block][images, places], (images, rows[block][images, places])
        parts.append(_best(csr_array(entries, (len(rows[block]), targets.shape[0])) @ targets))
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


def _best(predictions: csr_array) -> Candidates:
    """Keep the highest predictions of each row. They are sparse, as there may be many classes."""
    shape = predictions.shape[0], SETTINGS.n_candidates
    rows = np.repeat(np.arange(shape[0]), np.diff(predictions.indptr))
    order = np.lexsort([predictions.indices, -predictions.data, rows])
    ranks = np.arange(len(rows)) - predictions.indptr[rows]
    is_kept = ranks < SETTINGS.n_candidates
    places, kept = (rows[is_kept], ranks[is_kept]), order[is_kept]
    best = Candidates(np.full(shape, -1), np.zeros(shape))
    best.classes[places] = predictions.indices[kept]
    best.predictions[places] = predictions.data[kept]
    return best


def _reliability(classes: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Rate from 0 to 1 how well each class is predicted, or raise NotApplicable.

    The chance of a class is how often it is predicted at all.
    """
    sizes = np.bincount(classes, minlength=count)
    hits = np.bincount(classes, predicted == classes, count)
    chance = np.bincount(predicted[predicted >= 0], minlength=count) / len(classes)
    expected = sizes * chance
    skill = (hits - expected) / (sizes - expected).clip(1e-9)
    reliability = np.interp(skill, SETTINGS.skill_range, (0, 1))
    luck = SETTINGS.luck_deviations * np.sqrt((expected * (1 - chance)).sum())
    if np.count_nonzero(reliability) < 2 or hits.sum() - expected.sum() < luck:
        raise NotApplicable(
            f"the labels are unpredictable from the images ({hits.sum() / len(classes):.0%} "
            f"right, {expected.sum() / len(classes):.0%} by chance), so they may be no classes"
        )
    return reliability


def _threshold(
    candidates: Candidates, own: np.ndarray, weights: np.ndarray, error_rate: float
) -> float:
    """Return the odds above which a label is flagged.

    Random errors stand out, and a high threshold finds them. People also confuse similar classes,
    most of all on unclear images, so the threshold falls as such confusion grows. Classes that
    merely overlap look the same but have no random errors, so the number of those bounds the flags.
    """
    leads, support = candidates.leads(own), candidates.support(own)
    # A confused label is one that another class leads, although it has some support itself.
    confusion = weights @ (leads.clip(min=0) * support.clip(min=0)) / (weights @ abs(leads))
    threshold = SETTINGS.max_threshold ** (1 - confusion / SETTINGS.full_confusion)
    odds = candidates.odds(own)
    order = np.argsort(-odds)
    # The threshold that flags a given number of labels lies between the odds of two images.
    counts = np.r_[0, np.cumsum(weights[order]) - weights[order] / 2]
    thresholds = np.r_[np.maximum(odds.max(), SETTINGS.max_threshold), odds[order]]
    n_random = error_rate * weights.sum()
    bounds = np.interp([SETTINGS.max_per_random_error * n_random, n_random], counts, thresholds)
    threshold = np.clip(threshold, *bounds)
    return float(np.clip(threshold, SETTINGS.min_threshold, SETTINGS.max_threshold))


def _random_error_rate(candidates: Candidates, own: np.ndarray, weights: np.ndarray) -> float:
    """Estimate the share ε of the labels that are wrong however plain their images are.

    A label is taken to be the likeliest class with the probability (1 − ε) max softmax(βf), for the
    image's predictions f. Both β and ε are fitted by maximum likelihood, so that the machine's own
    errors, which die out as it gets surer, do not count in ε.
    """
    agrees = candidates.classes[:, 0] == own
    is_listed = candidates.classes >= 0
    n_unlisted = (own.max() + 1 - is_listed.sum(1)).clip(min=0)

    def negative_log_likelihood(parameters: np.ndarray) -> float:
        log_beta, epsilon = parameters
        terms = np.exp(np.exp(log_beta) * candidates.predictions)
        chances = (1 - epsilon) * terms[:, 0] / ((terms * is_listed).sum(1) + n_unlisted)
        likelihoods = np.where(agrees, chances, 1 - chances)
        return -np.average(np.log(likelihoods + 1e-12), weights=weights)

    # The bound on β only keeps the exponentials finite where the classes are wholly apart.
    start = 3, np.average(~agrees, weights=weights)
    return float(minimize(negative_log_likelihood, start, bounds=[(0, 5), (0, 1)]).x[1])
