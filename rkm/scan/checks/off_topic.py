"""Images whose subject the rest of the set does not account for.

This is the paper's recipe on a frozen feature map: a weighted kernel PCA, each image's distance
from it, hard weights (eq. 9), and a refit until they settle. With a ridge λ in place of a number
of components, the distance has a closed form (Hoffmann 2007 has the truncated one): of an image's
unit length, the subspace holds kᵀ(K + λI)⁻¹k. Its fourth root, the *likeness*, reads as a cosine.

The constants were chosen on photographs of flowers and of mixed subjects, and on CIFAR-10.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rkm.scan.checks.base import CheckResult, Features, FitData, find, unit

REASON = "unlike the rest in subject"
MAX_FITTED = 2000  # the time grows with its cube
MIN_CLASS = 5  # images; with fewer, any handful of strangers would be a subject
# Images fitted in each class: these many shared among the classes, within these bounds.
CLASS_BUDGET, CLASS_BOUNDS = 20_000, (30, 500)
RIDGE = 0.01  # as a share of the kernel matrix's norm
NEAREST, FIRST_TRUSTED = 0.25, 0.6  # the start trusts those most like their nearest quarter
TRUSTED = 0.72  # of the images under the cut; with all of them, strangers vouch for each other
# Each refit inverts the kernel matrix; the share of changes that ends them.
MAX_ROUNDS, SETTLED = 5, 0.01
DEVIATIONS = 1.7  # of log(1 − likeness), from the median to the cut; so a loose subject has room
MIN_GAP = 0.15  # between the two, so that a uniform set is not split on trifles
LOWEST_CUT = 0.33  # as a share of the median; a set without a subject ends up here
# A photo this like the set is on topic, however tight the rest are. But thumbnails or scans are
# alike whatever they show: the bar rises by SHARED times what even the least alike pairs share.
ON_TOPIC, SHARED = 0.29, 1.9
UNRELATED = -0.1  # the first percentile of the cosines among unrelated photos

# A set smaller than this covers its subject thinly, so that bar falls by this power of its size.
AMPLE, EASING = 150, 0.4


class Norm(NamedTuple):
    keys: np.ndarray  # of the trusted images, sorted
    subjects: np.ndarray
    median: float  # likeness
    cut: float

    def scores(self, keys: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        trusted = unit(self.subjects)
        likeness = _likeness(trusted @ trusted.T, subjects @ trusted.T, find(self.keys, keys))
        return (self.median - likeness) / (self.median - self.cut)


@dataclass(frozen=True)
class OffTopic:
    """One norm for the whole set and one for each class. An image need only meet one of its two."""

    MIN_IMAGES: ClassVar[int] = 20
    NEEDS: ClassVar[str] = ""

    trusted_keys: np.ndarray  # of each norm in turn
    trusted_subjects: np.ndarray
    ends: np.ndarray  # each norm's end in those
    limits: np.ndarray  # and its median and cut
    centres: np.ndarray  # of each class; a new image is taken to be of the nearest
    member_keys: np.ndarray
    member_norms: np.ndarray  # 0, the whole set's, in a class too small for its own

    @classmethod
    def fit(cls, study: FitData) -> Self:
        features = study.features
        _, classes, sizes = np.unique(study.classes, return_inverse=True, return_counts=True)
        large = (sizes >= MIN_CLASS) & (len(sizes) > 1)
        most = int(np.clip(CLASS_BUDGET // max(1, large.sum()), *CLASS_BOUNDS))
        members = np.split(classes.argsort(kind="stable"), sizes.cumsum()[:-1])
        norms = [_fit_norm(features.take(slice(MAX_FITTED)))]
        norms += [_fit_norm(features.take(members[c][:most])) for c in np.flatnonzero(large)]
        return cls(
            np.concatenate([norm.keys for norm in norms]),
            np.concatenate([norm.subjects for norm in norms]),
            np.cumsum([len(norm.keys) for norm in norms]),
            np.array([(norm.median, norm.cut) for norm in norms]),
            unit(np.array([unit(norm.subjects).mean(0) for norm in norms]))[1:],
            features.keys,
            (large.cumsum() * large)[classes],
        )

    def judge(self, features: Features) -> CheckResult:
        keys, subjects = features.keys, unit(features.subjects)
        scores = self._norm(0).scores(keys, subjects)
        if len(self.centres):
            places, nearest = find(self.member_keys, keys), (subjects @ self.centres.T).argmax(1)
            norms = np.where(places >= 0, self.member_norms[places], nearest + 1)
            for index in np.unique(norms[norms > 0]):
                rows = norms == index
                in_class = self._norm(index).scores(keys[rows], subjects[rows])
                scores[rows] = np.minimum(scores[rows], in_class)
        return CheckResult(scores, np.full(len(scores), REASON))

    def _norm(self, index: int) -> Norm:
        rows = slice(self.ends[index - 1] if index else 0, self.ends[index])
        return Norm(self.trusted_keys[rows], self.trusted_subjects[rows], *self.limits[index])


def _fit_norm(features: Features) -> Norm:
    subjects = unit(features.subjects)
    cosines = subjects @ subjects.T
    ceiling = ON_TOPIC + SHARED * max(0, np.quantile(cosines, 0.01) - UNRELATED)
    ceiling *= min(1, len(cosines) / AMPLE) ** EASING
    near = np.sort(cosines)[:, -2 - int(NEAREST * len(cosines)) : -1].mean(1)
    chosen = near >= np.quantile(near, 1 - FIRST_TRUSTED)
    for _ in range(MAX_ROUNDS):
        trusted = chosen
        places = np.where(trusted, trusted.cumsum() - 1, -1)
        likeness = _likeness(cosines[trusted][:, trusted], cosines[:, trusted], places)
        median, cut = _limits(likeness, ceiling)
        chosen = likeness >= np.quantile(likeness[likeness > cut], 1 - TRUSTED)
        if (chosen != trusted).mean() <= SETTLED:
            break
    return Norm(features.keys[trusted], features.subjects[trusted], median, cut)


def _likeness(among: np.ndarray, to_trusted: np.ndarray, places: np.ndarray) -> np.ndarray:
    """From cosines. An image with a place among the trusted is judged as if it were left out."""
    gram, rows = (np.square(cosines.clip(0)) for cosines in (among, to_trusted))
    ridge = RIDGE * np.linalg.norm(gram)
    inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
    held = (1 + ridge - 1 / inverse.diagonal())[places]
    new = places < 0
    held[new] = (rows[new] @ inverse * rows[new]).sum(1)
    return held.clip(1e-12, 1) ** 0.25


def _limits(likeness: np.ndarray, ceiling: float) -> tuple[float, float]:
    """The median and the cut, both taken from the images that pass that cut."""
    kept = likeness >= np.quantile(likeness, 0.25)
    for _ in range(30):
        low, high = np.quantile(np.log(1.001 - likeness[kept]), (0.25, 0.75))
        median = float(np.median(likeness[kept]))
        cut = 1 - (1 - median) * np.exp(DEVIATIONS * (high - low) / 1.349)
        cut = min(max(min(cut, median - MIN_GAP), LOWEST_CUT * median), ceiling)
        before, kept = kept, likeness > cut
        if (before == kept).all():
            break
    return median, float(cut)
