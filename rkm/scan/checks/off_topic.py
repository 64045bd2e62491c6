"""The check `off_topic`: images whose content the rest of the set does not account for.

This is the recipe of Pandey et al. (2020) on frozen embeddings: a weighted kernel PCA, each image's
distance from its subspace, new weights from that distance, and a refit. With a ridge λ in place of
a number of components, the distance has a closed form (Hoffmann 2007 has the truncated one): of an
image's unit length, the subspace holds kᵀ(K + λI)⁻¹k. The fourth root of that share is the image's
*similarity* to the set, and reads as a cosine. It is then lowered for an image that resembles
others of a low similarity, since outliers come in kinds, and unusual inliers mostly do not.
"""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from rkm.io.labels import numbered
from rkm.numerics.empirical_null import Null, mixture_threshold
from rkm.numerics.groups import members_of
from rkm.scan.checks.base import CheckResult, Results, find, score_in_blocks, unit
from rkm.scan.checks.odd_classes import ClassStatus, class_statuses
from rkm.scan.scanned_set import Features, ScannedSet
from rkm.utils.progress import first_few

REASON = "unlike the rest in subject"
JUNK_CLASS_REASON = "its whole folder is unlike the others"
MIN_WEIGHT = 1e-6  # A lower weight counts as 0, since dividing by it would magnify rounding errors.


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen on photographs, retinas, faces, tiles, CIFAR-10 and MNIST."""

    # More images describe the whole set better, but the time grows with the cube of their number.
    max_images: int = 2000
    # The classes share this many images for their own subspaces, each within these bounds.
    class_budget: int = 20_000
    class_bounds: tuple[int, int] = (30, 500)
    # A smaller class gets no subspace, or any handful of outliers in a folder would be a topic.
    min_class_size: int = 5

    # The ridge λ, as a share of the kernel matrix's norm. Less lets the subspace hold rarer
    # content, that of outliers included. Stored models depend on both ridges.
    ridge: float = 0.01
    # A kernel ridge regression predicts an image's similarity from the others'. A predicted
    # shortfall lowers it, at this strength. More ranks kinds of outliers above single ones.
    regression_ridge: float = 0.03
    regression_strength: float = 1.5

    # The first weights go by how like an image is to its nearest, this share of the set. With fewer
    # neighbours, a cluster of outliers would qualify.
    neighbour_share: float = 0.25
    # They rise from 0 to 1 between these quantiles. Higher ones bear more outliers, and lose more
    # of a small set's varieties.
    first_weight_ranks: tuple[float, float] = (0.3, 0.75)
    # The refit's weights fall from 1 at the median similarity to 0 this far below it, or at half of
    # `far_deviations` if that is farther. Less shuts out the rarer varieties of a uniform set.
    weight_span: float = 0.2

    # `mixture_threshold` takes these two, on the log odds of the similarity. A smaller shift finds
    # milder outliers, and splits clean sets. A larger prior spares small sets.
    shift: float = 0.9
    prior_scatter: float = 2.5
    # An image this many deviations from the median is off topic, whatever the mixture says.
    far_deviations: float = 3.5
    # So is one below the floor, which is this share of the upper quartile's similarity.
    floor_share: float = 1 / 3
    # A small set covers its topic thinly, so the floor is lower: by half at this many images.
    halving_size: int = 10
    # Among photos, rare inliers make a long tail that the mixture takes for outliers, so it may not
    # raise the threshold above the floor. Thumbnails or scans are alike whatever they show. There
    # it may, by `shared_weight` times the excess of their lowest cosines over those of photos.
    shared_weight: float = 1.8
    unrelated_cosine: float = -0.1
    # A few alien images would set the lowest cosines, which count at most this far from the median.
    max_cosine_span: float = 0.55
    # An image within this gap of the median is on topic, so a uniform set is not split on trifles.
    min_gap: float = 0.03


SETTINGS = Settings()


class Subspace(NamedTuple):
    """The images that span the subspace of the whole set or of one class."""

    keys: np.ndarray  # sorted
    embeddings: np.ndarray
    weights: np.ndarray  # from 0 for an outlier to 1
    targets: np.ndarray  # of the regression: a multiple of each one's similarity less the median
    median: float  # The median similarity scores 0,
    threshold: float  # and this one scores 1.

    def scores(self, keys: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        """Score the images with these keys and unit embeddings."""
        own = unit(self.embeddings)
        gram, rows = _kernel(own @ own.T), _kernel(embeddings @ own.T)
        places = find(self.keys, keys)
        similarity = _similarity(gram, self.weights, rows, places)
        similarity *= _discount(gram, self.targets, rows, places)
        return (self.median - similarity) / (self.median - self.threshold)


@dataclass(frozen=True)
class OffTopic:
    """Subspace 0 is the whole set's, and the rest are the classes'. An image need fit only one."""

    MIN_IMAGES: ClassVar[int] = 20

    keys: np.ndarray  # of one subspace after another
    embeddings: np.ndarray
    ends: np.ndarray  # where each subspace ends in those two, and in `weights` and `targets`
    limits: np.ndarray  # each subspace's median and threshold
    centres: np.ndarray  # of the classes; a new image is taken to belong to the nearest
    member_keys: np.ndarray  # of all the fitted images
    member_subspaces: np.ndarray  # that of each one's class, or 0 if the class is too small or junk
    # Files up to format 5 lack the rest. A single number stands for every row.
    weights: np.ndarray = field(default_factory=lambda: np.ones(1))
    targets: np.ndarray = field(default_factory=lambda: np.zeros(1))
    # This is the `ClassStatus` of each fitted image's class, under the name that files store.
    member_oddities: np.ndarray = field(default_factory=lambda: np.full(1, ClassStatus.NORMAL))

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        features = scanned.distinct_features()
        classes = numbered(features.labels)[1]
        samples = _class_samples(classes)
        status = _statuses(features, samples, classes.max() + 1)
        # A junk class has no subspace and no part in the whole set's, by which it is scored.
        is_junk = status == ClassStatus.JUNK
        samples = {number: rows for number, rows in samples.items() if not is_junk[number]}
        class_subspaces = np.zeros(len(status), int)
        class_subspaces[list(samples)] = 1 + np.arange(len(samples))
        member_subspaces = class_subspaces[classes]

        whole = features.take(np.flatnonzero(~is_junk[classes])[: SETTINGS.max_images])
        margin = _margin(whole.embeddings)
        subspaces = [_fit_subspace(whole, margin)]
        subspaces += [_fit_subspace(features.take(rows), margin) for rows in samples.values()]
        return cls(
            np.concatenate([each.keys for each in subspaces]),
            np.concatenate([each.embeddings for each in subspaces]),
            np.cumsum([len(each.keys) for each in subspaces]),
            np.array([(each.median, each.threshold) for each in subspaces]),
            unit(np.array([each.weights @ unit(each.embeddings) for each in subspaces]))[1:],
            features.keys,
            member_subspaces,
            np.concatenate([each.weights for each in subspaces]),
            np.concatenate([each.targets for each in subspaces]),
            status[classes],
        )

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        features = scanned.features
        scores = score_in_blocks(self._score_block, features).scores
        places = find(self.member_keys, features.keys)
        fitted = np.broadcast_to(self.member_oddities, self.member_keys.shape)
        status = np.where(places >= 0, fitted[places], ClassStatus.NORMAL)
        reasons = np.where(status == ClassStatus.JUNK, JUNK_CLASS_REASON, REASON)
        is_odd = status != ClassStatus.NORMAL
        return CheckResult(scores, reasons, note=_note(features.labels[is_odd], scores[is_odd]))

    def _score_block(self, features: Features) -> CheckResult:
        keys, embeddings = features.keys, unit(features.embeddings)
        scores = self._subspace(0).scores(keys, embeddings)
        if len(self.centres):
            places = find(self.member_keys, keys)
            nearest = 1 + (embeddings @ self.centres.T).argmax(1)
            subspaces = np.where(places >= 0, self.member_subspaces[places], nearest)
            for index in np.unique(subspaces[subspaces > 0]):
                rows = subspaces == index
                in_class = self._subspace(index).scores(keys[rows], embeddings[rows])
                scores[rows] = np.minimum(scores[rows], in_class)
        return CheckResult(scores, np.full(len(scores), REASON))

    def _subspace(self, index: int) -> Subspace:
        rows = slice(self.ends[index - 1] if index else 0, self.ends[index])
        weights = np.broadcast_to(self.weights, self.keys.shape)[rows]
        targets = np.broadcast_to(self.targets, self.keys.shape)[rows]
        return Subspace(
            self.keys[rows], self.embeddings[rows], weights, targets, *self.limits[index]
        )


def _class_samples(classes: np.ndarray) -> dict[int, np.ndarray]:
    """Return, by its number, the rows that stand for each class that is large enough."""
    sizes = np.bincount(classes)
    is_large = (sizes >= SETTINGS.min_class_size) & (len(sizes) > 1)
    budget = SETTINGS.class_budget // max(1, is_large.sum())
    per_class = int(np.clip(budget, *SETTINGS.class_bounds))
    members = members_of(classes)
    return {int(number): members[number][:per_class] for number in np.flatnonzero(is_large)}


def _statuses(features: Features, samples: dict[int, np.ndarray], count: int) -> np.ndarray:
    """Return the status of each of `count` classes. The images without a label are no class."""
    status = np.full(count, ClassStatus.NORMAL, np.int8)
    named = {number: rows for number, rows in samples.items() if features.labels[rows[0]]}
    if len(named) > 1:
        means = np.array([unit(features.embeddings[rows]).mean(0) for rows in named.values()])
        status[list(named)] = class_statuses(
            means, np.array([len(rows) for rows in named.values()])
        )
    return status


def _note(labels: np.ndarray, scores: np.ndarray) -> str:
    """Name the classes that mostly pass, given the labels and scores of the odd classes' images."""
    names, classes = numbered(labels)
    passing = names[np.bincount(classes, scores <= 1) > np.bincount(classes) / 2]
    named = [name for name in passing if name]
    if not named:
        return ""
    text = first_few(named)
    return f"it let {text} pass, though unlike the other classes as a whole, so look for junk there"


def _fit_subspace(features: Features, margin: float) -> Subspace:
    """Fit a subspace, refit it with weights from the first fit, and find its threshold."""
    embeddings = unit(features.embeddings)
    cosines = embeddings @ embeddings.T
    gram, places = _kernel(cosines), np.arange(len(cosines))
    similarity = _similarity(gram, _first_weights(cosines), gram, places)
    weights = _refit_weights(similarity, margin)
    similarity = _similarity(gram, weights, gram, places)
    targets = SETTINGS.regression_strength * (similarity - np.median(similarity))
    similarity *= _discount(gram, targets, gram, places)
    median, threshold = float(np.median(similarity)), _threshold(similarity, margin)
    return Subspace(features.keys, features.embeddings, weights, targets, median, threshold)


def _first_weights(cosines: np.ndarray) -> np.ndarray:
    """Weigh the images by the rank of their mean cosine with their neighbours."""
    n_neighbours = 1 + int(SETTINGS.neighbour_share * len(cosines))
    closeness = np.sort(cosines)[:, -1 - n_neighbours : -1].mean(1)
    ranks = np.searchsorted(np.sort(closeness), closeness, "right") / len(closeness)
    return np.interp(ranks, SETTINGS.first_weight_ranks, (0, 1))


def _refit_weights(similarity: np.ndarray, margin: float) -> np.ndarray:
    """Return weights that rise from 0 for a likely outlier to 1 for a typical image."""
    median, floor = float(np.median(similarity)), _floor(similarity)
    null = Null.of_lower_half(-logit(similarity), 0)
    zero = min(expit(-null.at(SETTINGS.far_deviations / 2)), median - SETTINGS.weight_span)
    # What lies well above the highest threshold is on topic, however rare, and keeps some weight.
    zero = min(zero, floor + margin + SETTINGS.weight_span)
    # The median can lie below the floor, if half of the set is off topic.
    return np.interp(similarity, (max(zero, floor), max(median, 2 * floor)), (0, 1))


def _margin(embeddings: np.ndarray) -> float:
    """Return how far the mixture may raise the threshold above the floor, among these images."""
    embeddings = unit(embeddings)
    lowest, median = np.quantile(embeddings @ embeddings.T, (0.01, 0.5))
    shared = max(lowest, median - SETTINGS.max_cosine_span) - SETTINGS.unrelated_cosine
    return SETTINGS.shared_weight * max(0.0, float(shared))


def _threshold(similarity: np.ndarray, margin: float) -> float:
    """Return the similarity below which an image is off topic."""
    log_odds, floor = -logit(similarity), _floor(similarity)
    far = Null.of_lower_half(log_odds, SETTINGS.prior_scatter).at(SETTINGS.far_deviations)
    # Outliers that lie far beyond the mixture's second component say nothing of how many are in it.
    near = log_odds[log_odds <= far + SETTINGS.shift]
    estimated = expit(-mixture_threshold(near, SETTINGS.shift, SETTINGS.prior_scatter))
    threshold = max(np.clip(estimated, floor, floor + margin), expit(-far))
    return float(min(threshold, np.median(similarity) - SETTINGS.min_gap))


def _floor(similarity: np.ndarray) -> float:
    """Return the lowest threshold. The upper quartile is an inlier's even among many outliers."""
    coverage = len(similarity) / (len(similarity) + SETTINGS.halving_size)
    return float(SETTINGS.floor_share * coverage * np.quantile(similarity, 0.75))


def _kernel(cosines: np.ndarray) -> np.ndarray:
    return np.square(cosines.clip(0))


def _similarity(
    gram: np.ndarray, weights: np.ndarray, rows: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Return (kᵀ(K + λD⁻¹)⁻¹k)^¼ for each image, where D has the fitted images' `weights`.

    `gram` is K, and `rows` has each image's k. `places` has its place among the fitted images, or
    -1. A fitted image is scored as if left out.
    """
    spanning = np.flatnonzero(weights > MIN_WEIGHT)
    roots = np.sqrt(weights[spanning])
    weighted = roots[:, None] * gram[np.ix_(spanning, spanning)] * roots
    ridge = SETTINGS.ridge * np.linalg.norm(weighted)
    inverse = np.linalg.inv(weighted + ridge * np.eye(len(weighted)))
    places = find(spanning, places)
    held = (1 - (1 / inverse.diagonal() - ridge) / weights[spanning])[places]
    is_new = places < 0
    new_rows = rows[np.ix_(is_new, spanning)] * roots
    held[is_new] = (new_rows @ inverse * new_rows).sum(1)
    return held.clip(1e-12, 1 - 1e-12) ** 0.25


def _discount(
    gram: np.ndarray, targets: np.ndarray, rows: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Return exp(min(0, f)) for each image, where f is the kernel ridge regression of `targets`.

    The other arguments are those of `_similarity`, and again a fitted image is left out.
    """
    ridge = SETTINGS.regression_ridge * np.linalg.norm(gram)
    inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
    coefficients = inverse @ targets
    left_out = targets - coefficients / inverse.diagonal()
    return np.exp(np.where(places >= 0, left_out[places], rows @ coefficients).clip(max=0))
