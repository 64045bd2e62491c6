"""The check `off_topic`: images whose content the rest of the set does not account for.

This is the recipe of Pandey et al. (2020) on frozen embeddings: a weighted kernel PCA, each image's
distance from its subspace, hard weights (eq. 9), and a refit until those settle. With a ridge λ in
place of a number of components, the distance has a closed form (Hoffmann 2007 has the truncated
one): of an image's unit length, the subspace holds kᵀ(K + λI)⁻¹k. The fourth root of that share is
the image's *similarity* to the set, and reads as a cosine.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rkm.io.labels import numbered
from rkm.scan.checks.base import CheckResult, Results, find, score_in_blocks, unit
from rkm.scan.scanned_set import Features, ScannedSet

REASON = "unlike the rest in subject"
IQR_IN_DEVIATIONS = 1.349  # of a normal distribution


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen on photographs of flowers and of mixed content, and on CIFAR-10."""

    # More images describe the whole set better, but the time grows with the cube of their number.
    max_images: int = 2000
    # The classes share this many images for their own subspaces, each within these bounds.
    class_budget: int = 20_000
    class_bounds: tuple[int, int] = (30, 500)
    # A smaller class gets no subspace, or any handful of outliers in a folder would be a topic.
    min_class_size: int = 5
    # The ridge λ, as a share of the kernel matrix's norm. Less lets the subspace hold rarer
    # content, that of outliers included.
    ridge: float = 0.01

    # The first inliers are the `first_inlier_share` of the images that are most like their nearest
    # `neighbour_share` of the set. With fewer neighbours, a cluster of outliers would qualify.
    neighbour_share: float = 0.25
    first_inlier_share: float = 0.6
    # Later ones are this share of the images that pass. With all, outliers vouch for each other.
    inlier_share: float = 0.72
    # Each refit inverts the kernel matrix. They end once only `settled_share` of the images change.
    max_refits: int = 5
    settled_share: float = 0.01

    # The threshold lies this many deviations of log(1 − similarity) from the median, so that a
    # varied topic has more room. Fewer find more outliers, and flag more of the rare inliers.
    deviations: float = 1.7
    # It lies at least this far below the median, so that a uniform set is not split on trifles.
    min_gap: float = 0.15
    # It is at least this share of the median. A set without any topic ends up there.
    min_threshold_share: float = 0.33
    # A photo of this similarity is on topic, however close together the others are.
    max_threshold: float = 0.29
    # Thumbnails or scans are alike whatever they show. So that bound rises by `shared_weight` times
    # the excess of the set's first percentile of cosines over that of unrelated photos.
    shared_weight: float = 1.9
    unrelated_cosine: float = -0.1
    # A smaller set than this covers its topic thinly, so the bound falls by a power of its size.
    ample_size: int = 150
    small_set_power: float = 0.4


SETTINGS = Settings()


class Subspace(NamedTuple):
    """The inliers that span the subspace of the whole set or of one class."""

    keys: np.ndarray  # sorted
    embeddings: np.ndarray
    median: float  # The median similarity scores 0,
    threshold: float  # and this one scores 1.

    def scores(self, keys: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        """Score the images with these keys and unit embeddings."""
        inliers = unit(self.embeddings)
        similarity = _similarity(inliers @ inliers.T, embeddings @ inliers.T, find(self.keys, keys))
        return (self.median - similarity) / (self.median - self.threshold)


@dataclass(frozen=True)
class OffTopic:
    """Subspace 0 is the whole set's, and the rest are the classes'. An image need fit only one."""

    MIN_IMAGES: ClassVar[int] = 20

    inlier_keys: np.ndarray  # of one subspace after another
    inlier_embeddings: np.ndarray
    ends: np.ndarray  # where each subspace ends in those two
    limits: np.ndarray  # each subspace's median and threshold
    centres: np.ndarray  # of the classes; a new image is taken to belong to the nearest
    member_keys: np.ndarray  # of all the fitted images
    member_subspaces: np.ndarray  # that of each one's class, or 0 if the class is too small

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        features = scanned.distinct_features()
        classes = numbered(features.labels)[1]
        sizes = np.bincount(classes)
        is_large = (sizes >= SETTINGS.min_class_size) & (len(sizes) > 1)
        budget = SETTINGS.class_budget // max(1, is_large.sum())
        per_class = int(np.clip(budget, *SETTINGS.class_bounds))
        members = np.split(classes.argsort(kind="stable"), sizes.cumsum()[:-1])
        subspaces = [_fit_subspace(features.take(slice(SETTINGS.max_images)))]
        for number in np.flatnonzero(is_large):
            subspaces.append(_fit_subspace(features.take(members[number][:per_class])))
        return cls(
            np.concatenate([each.keys for each in subspaces]),
            np.concatenate([each.embeddings for each in subspaces]),
            np.cumsum([len(each.keys) for each in subspaces]),
            np.array([(each.median, each.threshold) for each in subspaces]),
            unit(np.array([unit(each.embeddings).mean(0) for each in subspaces]))[1:],
            features.keys,
            (is_large.cumsum() * is_large)[classes],
        )

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        return score_in_blocks(self._score_block, scanned.features)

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
        return Subspace(self.inlier_keys[rows], self.inlier_embeddings[rows], *self.limits[index])


def _fit_subspace(features: Features) -> Subspace:
    """Choose the inliers and fit their subspace in turn, until they settle."""
    embeddings = unit(features.embeddings)
    cosines = embeddings @ embeddings.T
    max_threshold = _max_threshold(cosines)
    n_neighbours = 1 + int(SETTINGS.neighbour_share * len(cosines))
    closeness = np.sort(cosines)[:, -1 - n_neighbours : -1].mean(1)
    chosen = closeness >= np.quantile(closeness, 1 - SETTINGS.first_inlier_share)
    for _ in range(SETTINGS.max_refits):
        inliers = chosen
        places = np.where(inliers, inliers.cumsum() - 1, -1)
        similarity = _similarity(cosines[inliers][:, inliers], cosines[:, inliers], places)
        median, threshold = _limits(similarity, max_threshold)
        passed = similarity[similarity > threshold]
        chosen = similarity >= np.quantile(passed, 1 - SETTINGS.inlier_share)
        if (chosen != inliers).mean() <= SETTINGS.settled_share:
            break
    return Subspace(features.keys[inliers], features.embeddings[inliers], median, threshold)


def _max_threshold(cosines: np.ndarray) -> float:
    """Return the similarity from which any image is on topic, given the cosines within the set."""
    shared = max(0, np.quantile(cosines, 0.01) - SETTINGS.unrelated_cosine)
    coverage = min(1, len(cosines) / SETTINGS.ample_size) ** SETTINGS.small_set_power
    return (SETTINGS.max_threshold + SETTINGS.shared_weight * shared) * coverage


def _similarity(among: np.ndarray, to_inliers: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return (kᵀ(K + λI)⁻¹k)^¼ for each image, where the kernel is the squared cosine.

    `among` has the cosines among the inliers, and `to_inliers` those from each image to them.
    `places` has each image's place among the inliers, or -1. An inlier is scored as if left out.
    """
    gram = np.square(among.clip(0))
    rows = np.square(to_inliers.clip(0))
    ridge = SETTINGS.ridge * np.linalg.norm(gram)
    inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
    held = (1 + ridge - 1 / inverse.diagonal())[places]
    is_new = places < 0
    held[is_new] = (rows[is_new] @ inverse * rows[is_new]).sum(1)
    return held.clip(1e-12, 1) ** 0.25


def _limits(similarity: np.ndarray, max_threshold: float) -> tuple[float, float]:
    """Return the median and the threshold, both estimated from the images that pass the latter."""
    passes = similarity >= np.quantile(similarity, 0.25)
    for _ in range(30):
        low, high = np.quantile(np.log(1.001 - similarity[passes]), (0.25, 0.75))
        median = float(np.median(similarity[passes]))
        spread = np.exp(SETTINGS.deviations * (high - low) / IQR_IN_DEVIATIONS)
        threshold = min(1 - (1 - median) * spread, median - SETTINGS.min_gap)
        threshold = max(threshold, SETTINGS.min_threshold_share * median)
        threshold = min(threshold, max_threshold)
        passed_before, passes = passes, similarity > threshold
        if (passed_before == passes).all():
            break
    return median, float(threshold)
