"""Outlier scores from plain arrays, for any model. A higher score is more outlying.

A scorer is a flat tuple of arrays, so that it can be saved as it is.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import chi2

from rkm.genrkm.outliers.groups import PRIOR, RIDGE, Groups, PixelBasis
from rkm.genrkm.outliers.statistics import Meaning, is_darker
from rkm.numerics.mcd import Ellipsoid
from rkm.numerics.mixture import Mixture, cluster

SUBJECT = "an unusual shape or subject"
DARK, GROUPED = "darker than the rest", "one of a group that stands apart"
# To be called a member: the group's images, and deviations from it in a typical measure.
MIN_GROUP, GROUP_RADIUS = 5, 2.5
CODE_SPREAD = 0.3  # the codes' deviation among the profile's measures, which is typical of those
FREEDOM = 5  # Student's degrees of freedom
# More components fit the classes better, but one may settle on a cluster of outliers.
MAX_COMPONENTS, IMAGES_PER_COMPONENT = 8, 400
# Each costs a fit of the mixture. Fewer folds calibrate on less, and so flag less.
CONCENTRATION_STEPS, FOLDS = 4, 5
MEMORISED_BELOW = 2000  # images; lower trusts the misfit sooner, and flags more new images
QUARTILES = (0.5, 0.75)  # the upper side alone, and no further, where outliers would count
MIN_SPREAD = 0.05  # for sets so uniform that their quartiles coincide
PIXEL_WEIGHT = 0.7  # more finds wrong subjects, and lets smooth, familiar damage pass
GROUP_PENALTY = 6.0  # what belonging to a foreign group adds to a score: about the default cut


class Evidence(NamedTuple):
    """Per image.

    The codes are projections (eq. 8). The eigenvectors of eq. 6 are those times the weights,
    which would put a rejected image at the centre and readmit it in the next round.
    """

    codes: np.ndarray
    errors: np.ndarray
    appearance: np.ndarray
    misfit: np.ndarray
    thumbnails: np.ndarray

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(part[rows] for part in self))


class CodeScorer(Ellipsoid):
    """The squared MCD distance of the code (eq. 10)."""

    def score(self, evidence: Evidence) -> np.ndarray:
        return self.distances(evidence.codes)

    def cut(self, alpha: float) -> float:
        return float(chi2.ppf(alpha, len(self.location)))

    def reasons(self, evidence: Evidence, meanings: list[Meaning]) -> list[str]:
        return [SUBJECT] * len(evidence.codes)


class ProfileScorer(NamedTuple):
    """Adds up how unlikely an image's code and profile are, and how unfamiliar its pixels.

    Scores are scaled so that the median ordinary image has 0 and their upper quartile 1.
    """

    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    foreign: np.ndarray  # per component: whether it describes a foreign group
    scale: np.ndarray  # of each measure and code
    pixel_mean: np.ndarray
    pixel_axes: np.ndarray
    quartiles: np.ndarray  # (3, 2): median and upper quartile of the two signals and of their sum
    counts: np.ndarray  # each component's images

    @classmethod
    def fit(
        cls,
        evidence: Evidence,
        groups: Groups,
        support_fraction: float,
        seed: int,
        used: np.ndarray,
    ) -> "ProfileScorer":
        """Set foreign groups aside, and trust the most likely `support_fraction` of the rest.

        `used` says which of the appearance measures count.
        """
        labels, set_aside, _ = groups
        scale = _column_scale(evidence.take(~set_aside), used)
        points, thumbnails = _joined(evidence) * scale, evidence.thumbnails[~set_aside]
        members = _concentrate(points[~set_aside], support_fraction, seed)
        ordinary, basis = _fit_trusted(points[~set_aside], thumbnails, members, seed)
        quartiles = _calibrate(points[~set_aside], thumbnails, members, seed)
        parts = [ordinary]
        if set_aside.any():
            others = Mixture.from_labels(points[set_aside], labels[set_aside], RIDGE, PRIOR)
            parts.append(
                others._replace(shares=others.shares * set_aside.sum() / (~set_aside).sum())
            )
        shares, means, covariances = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        foreign = np.arange(len(shares)) >= len(ordinary.shares)
        counts = shares * (~set_aside).sum()
        return cls(shares, means, covariances, foreign, scale, *basis, quartiles, counts)

    def score(self, evidence: Evidence) -> np.ndarray:
        log_joint = self._log_joint(evidence)
        surprise = -logsumexp(log_joint[:, ~self.foreign], axis=1)
        errors = PixelBasis(self.pixel_mean, self.pixel_axes).log_errors(evidence.thumbnails)
        total = _total(np.array([surprise, errors]), self.quartiles)
        return _scaled(total, self.quartiles[2]) + GROUP_PENALTY * self._in_group(log_joint)

    def cut(self, alpha: float) -> float:
        """The quantile of an exponential tail, in which each unit of score halves what is left."""
        return float(np.log2(0.5 / (1 - alpha)))

    def reasons(self, evidence: Evidence, meanings: list[Meaning]) -> list[str]:
        """The ways, two at most, in which each image differs most from its nearest component."""
        log_joint = self._log_joint(evidence)
        nearest = log_joint[:, ~self.foreign].argmax(1)
        spread = np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))
        points = _joined(evidence) * self.scale
        shifts, likeliest = points - self.means[nearest], log_joint.argmax(1)
        within = np.median(abs(points - self.means[likeliest]) / spread[likeliest], axis=1)
        groups = self.foreign & (self.counts.round() >= MIN_GROUP)
        members = groups[likeliest] & (within < GROUP_RADIUS)
        meanings = [*meanings, *[(SUBJECT, SUBJECT)] * evidence.codes.shape[1]]
        reasons = []
        for shift, row, grouped in zip(shifts, shifts / spread[nearest], members, strict=True):
            strong = [i for i in np.argsort(-abs(row)) if abs(row[i]) >= 0.6 * abs(row).max()]
            phrases = [*dict.fromkeys(meanings[i][int(row[i] < 0)] for i in strong)][:2]
            if is_darker(shift, row, meanings):
                phrases = [DARK]
            reasons.append("; ".join(phrases + [GROUPED] * int(grouped)))
        return reasons

    def _log_joint(self, evidence: Evidence) -> np.ndarray:
        mixture = Mixture(self.shares, self.means, self.covariances)
        return mixture.log_joint(_joined(evidence) * self.scale, FREEDOM)

    def _in_group(self, log_joint: np.ndarray) -> np.ndarray:
        return softmax(log_joint, axis=1)[:, self.foreign].sum(1)


def _joined(evidence: Evidence) -> np.ndarray:
    return np.hstack([evidence.appearance, evidence.misfit, evidence.codes])


def _column_scale(evidence: Evidence, used: np.ndarray) -> np.ndarray:
    """The networks learn a small set by heart, so there a poor fit only shows an image to be new.

    Scaled down, the misfit sinks under the ridge and stops counting.
    """
    trust = min(1, len(evidence.codes) / MEMORISED_BELOW) ** 2
    return np.concatenate(
        [
            used.astype(float),
            np.full(evidence.misfit.shape[1], trust),
            CODE_SPREAD / np.maximum(evidence.codes.std(0), 1e-12),
        ]
    )


def _scaled(values: np.ndarray, quartiles: np.ndarray) -> np.ndarray:
    median, upper = quartiles
    return (values - median) / max(upper - median, MIN_SPREAD)


def _total(signals: np.ndarray, quartiles: np.ndarray) -> np.ndarray:
    """Blank and blurred images have very familiar pixels, which must not excuse them."""
    surprise, unfamiliar = map(_scaled, signals, quartiles)
    return surprise + PIXEL_WEIGHT * unfamiliar.clip(min=-2)


def _concentrate(points: np.ndarray, support_fraction: float, seed: int) -> np.ndarray:
    """Each point's component, or -1 outside the support.

    These are MCD's concentration steps, with several components because real images have classes.
    """
    count = int(np.clip(len(points) // IMAGES_PER_COMPONENT, 1, MAX_COMPONENTS))
    members = cluster(points, count, RIDGE, seed)
    for _ in range(CONCENTRATION_STEPS):
        log_joint = _mixture(points, members).log_joint(points, FREEDOM)
        density = logsumexp(log_joint, axis=1)
        trusted = density >= np.quantile(density, 1 - support_fraction)
        members = np.where(trusted, log_joint.argmax(1), -1)
    return members


def _mixture(points: np.ndarray, members: np.ndarray) -> Mixture:
    trusted = members >= 0
    mixture = Mixture.from_labels(points[trusted], members[trusted], RIDGE, PRIOR)
    # Correlations need many more images than measures, and fade where there are not.
    faded = min(0.9, (points.shape[1] / trusted.sum()) ** 2)
    kept = 1 - faded * (1 - np.eye(points.shape[1]))
    return mixture._replace(covariances=mixture.covariances * kept)


def _fit_trusted(
    points: np.ndarray, thumbnails: np.ndarray, members: np.ndarray, seed: int
) -> tuple[Mixture, PixelBasis]:
    return _mixture(points, members), PixelBasis.fit(thumbnails[members >= 0], seed)


def _calibrate(
    points: np.ndarray, thumbnails: np.ndarray, members: np.ndarray, seed: int
) -> np.ndarray:
    """Quartiles of cross-validated signals, so that the cut is fair to images outside the fit."""
    signals = np.empty((2, len(points)))
    for fold in range(FOLDS):
        held = np.arange(len(points)) % FOLDS == fold
        mixture, basis = _fit_trusted(points, thumbnails, np.where(held, -1, members), seed)
        signals[0, held] = -logsumexp(mixture.log_joint(points[held], FREEDOM), axis=1)
        signals[1, held] = basis.log_errors(thumbnails[held])
    quartiles = np.quantile(signals, QUARTILES, axis=1).T
    return np.vstack([quartiles, np.quantile(_total(signals, quartiles), QUARTILES)])
