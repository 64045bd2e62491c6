"""`profile`, the default weighting scheme.

An image's profile is its statistics of appearance and of residual, followed by its code. The scheme
first sets aside the groups of images that stand apart. It then fits a robust mixture to the others'
profiles, and scores an image by how unlikely it is under that. docs/method.md has the steps.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from threadpoolctl import threadpool_limits

from rkm.corruptions.exposure import follows_exposure
from rkm.genrkm import doubts
from rkm.genrkm.outliers.base import Evidence, Sample, Scorer, Weighting
from rkm.genrkm.outliers.groups import PRIOR, RIDGE, Groups, PixelBasis, find_groups
from rkm.genrkm.outliers.statistics import TINT, Meaning, PixelShare, is_darker
from rkm.numerics.mixture import Mixture, cluster
from rkm.utils.errors import parameter

UNUSUAL_SUBJECT = "an unusual shape or subject"
DARK = "darker than the rest"
GROUPED = "one of a group that stands apart"

PICKED_PIXELS = 32  # The search for groups looks at this many pixels along each side, at most.
NAMED_EXAMPLES = 3  # A warning names this many images of each group.
CODE_SPREAD = 0.3  # The codes are scaled to this deviation, which is typical of the statistics.
DEGREES_OF_FREEDOM = 5  # The mixture's components have the tails of Student's t.
# More components fit the classes better, but one of them may settle on a cluster of outliers.
MAX_COMPONENTS, IMAGES_PER_COMPONENT = 8, 400
# Each of these costs a fit of the mixture. Fewer folds calibrate on less, and so flag less.
CONCENTRATION_STEPS, FOLDS = 4, 5
# The networks learn fewer images than this by heart. A lower number would flag more new images.
MEMORISED_BELOW = 2000
# Scores are scaled by the upper side alone, and by no higher quantile, which outliers would move.
QUARTILES = (0.5, 0.75)
MIN_SPREAD = 0.05  # Some sets are so uniform that their quartiles coincide.
# More weight on unfamiliar pixels finds wrong subjects, but lets smooth, familiar damage pass.
PIXEL_WEIGHT = 0.7
GROUP_PENALTY = 6.0  # Belonging to a group that was set aside adds about the default threshold.
# A reason mentions a group only if it has this many images, and if the image lies within this many
# deviations of it in a typical statistic.
MIN_GROUP, GROUP_RADIUS = 5, 2.5


def profile_threshold(alpha: float) -> float:
    """Return the quantile of an exponential tail, which each unit of score halves."""
    return float(np.log2(0.5 / (1 - alpha)))


class ProfileScheme(Weighting):
    """The default scheme. To keep its scores with other weights, override `weigh`."""

    alpha = 0.99
    support_fraction = 0.85
    tolerates_drift = True

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        # The groups depend on the pixels alone, so those of the first round are kept.
        self.groups: Groups | None = None

    def fit(self, evidence: Evidence) -> Scorer:
        sample = self.sample
        meanings = sample.meanings[: evidence.appearance.shape[1]]
        used = np.ones(len(meanings), bool)
        if sample.exposure_changes is not None:
            used = np.array([not isinstance(meaning, PixelShare) for meaning in meanings])
        # On matrices this small, threads would only wait for each other.
        with threadpool_limits(1, "blas"):
            if self.groups is None:
                self.groups = self._find_groups(evidence.appearance, meanings, used)
                self._warn_of_two_large_groups(self.groups)
            support = sample.support_fraction
            return ProfileScorer.fit(evidence, self.groups, support, sample.seed, used)

    def _find_groups(
        self, appearance: np.ndarray, meanings: list[Meaning], used: np.ndarray
    ) -> Groups:
        sample = self.sample
        views = [appearance.compress(used, 1)]
        is_tint = np.array([meaning == TINT for meaning in meanings])
        if is_tint.any():
            # Where tints vary widely the clusters follow them, so the search also goes without.
            views.append(appearance.compress(used & ~is_tint, 1))
        # The pixels are picked and not averaged, so that noise survives.
        down, across = (math.ceil(side / PICKED_PIXELS) for side in sample.images.shape[1:3])
        pixels = sample.images[:, ::down, ::across] / 255
        # A group that is far larger than the known share of outliers is part of the data.
        max_share = None if sample.contamination is None else 2 * sample.contamination
        groups = find_groups(views, pixels, sample.seed, max_share)
        if sample.exposure_changes is None:
            return groups
        is_real = ~follows_exposure(groups.labels, sample.exposure_changes)
        return Groups(groups.labels, groups.set_aside & is_real, groups.large & is_real)

    def _warn_of_two_large_groups(self, groups: Groups) -> None:
        if not groups.large.any():
            return
        names = np.array(self.sample.names)
        first, second = (
            f"{members.mean():.0%} like {', '.join(names[members][:NAMED_EXAMPLES])}"
            for members in (~groups.large, groups.large)
        )
        if groups.set_aside[groups.large].all():
            advice = (
                "The second looks like noise, and is flagged. If it is not, fit each group alone."
            )
        else:
            advice = "Both are learnt. If the second is junk, give its share with {}."
        shares = f"{1 - groups.large.mean():.0%} and {groups.large.mean():.0%}"
        doubts.warn(
            f"The images fall into two large groups: {first}, and {second}. "
            + advice.format(parameter("contamination")),
            f"The training images fall into two large groups, of {shares}. "
            + advice.format("--contamination"),
        )


class ProfileScorer(NamedTuple):
    """It adds up two signals: how unlikely an image's profile is, and how unfamiliar its pixels.

    Scores are scaled so that the ordinary images' median is 0 and their upper quartile is 1.
    """

    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    set_aside: np.ndarray  # for each component, whether it describes a group of outliers
    scale: np.ndarray  # the factor of each column of a profile
    pixel_mean: np.ndarray
    pixel_axes: np.ndarray
    quartiles: np.ndarray  # (3, 2): the median and upper quartile of each signal and of their sum
    counts: np.ndarray  # the number of images in each component

    @classmethod
    def fit(
        cls,
        evidence: Evidence,
        groups: Groups,
        support_fraction: float,
        seed: int,
        used: np.ndarray,
    ) -> "ProfileScorer":
        """Take for inliers the likeliest `support_fraction` of the images that are not set aside.

        `used` says which of the statistics of appearance count.
        """
        aside, rest = groups.set_aside, ~groups.set_aside
        scale = _column_scale(evidence.take(rest), used)
        profiles = _profiles(evidence) * scale
        thumbnails = evidence.thumbnails[rest]
        members = _concentrate(profiles[rest], support_fraction, seed)
        ordinary, basis = _fit_inliers(profiles[rest], thumbnails, members, seed)
        quartiles = _calibrate(profiles[rest], thumbnails, members, seed)

        mixtures = [ordinary]
        if aside.any():
            outlying = Mixture.from_labels(profiles[aside], groups.labels[aside], RIDGE, PRIOR)
            mixtures.append(outlying._replace(shares=outlying.shares * aside.sum() / rest.sum()))
        shares, means, covariances = map(np.concatenate, zip(*mixtures, strict=True))
        set_aside = np.arange(len(shares)) >= len(ordinary.shares)
        counts = shares * rest.sum()
        return cls(shares, means, covariances, set_aside, scale, *basis, quartiles, counts)

    def score(self, evidence: Evidence) -> np.ndarray:
        log_joint = self._log_joint(evidence)
        nll = -logsumexp(log_joint[:, ~self.set_aside], axis=1)
        errors = PixelBasis(self.pixel_mean, self.pixel_axes).log_errors(evidence.thumbnails)
        combined = _combine(np.array([nll, errors]), self.quartiles)
        in_group = softmax(log_joint, axis=1)[:, self.set_aside].sum(1)
        return _standardise(combined, self.quartiles[2]) + GROUP_PENALTY * in_group

    def cut(self, alpha: float) -> float:
        return profile_threshold(alpha)

    def reasons(self, evidence: Evidence, meanings: list[Meaning]) -> list[str]:
        """Name how each image differs most from its nearest ordinary component."""
        log_joint = self._log_joint(evidence)
        profiles = _profiles(evidence) * self.scale
        spreads = np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))

        likeliest = log_joint.argmax(1)
        distances = np.median(abs(profiles - self.means[likeliest]) / spreads[likeliest], axis=1)
        is_group = self.set_aside & (self.counts.round() >= MIN_GROUP)
        in_group = is_group[likeliest] & (distances < GROUP_RADIUS)

        nearest = log_joint[:, ~self.set_aside].argmax(1)
        shifts = profiles - self.means[nearest]
        deviations = shifts / spreads[nearest]
        meanings = meanings + [(UNUSUAL_SUBJECT, UNUSUAL_SUBJECT)] * evidence.codes.shape[1]
        reasons = []
        for row in range(len(profiles)):
            phrases = _phrases(shifts[row], deviations[row], meanings)
            if in_group[row]:
                phrases.append(GROUPED)
            reasons.append("; ".join(phrases))
        return reasons

    def _log_joint(self, evidence: Evidence) -> np.ndarray:
        mixture = Mixture(self.shares, self.means, self.covariances)
        return mixture.log_joint(_profiles(evidence) * self.scale, DEGREES_OF_FREEDOM)


def _phrases(shifts: np.ndarray, deviations: np.ndarray, meanings: list[Meaning]) -> list[str]:
    """Put one image's largest deviations into at most two different phrases."""
    if is_darker(shifts, deviations, meanings):
        return [DARK]
    sizes = abs(deviations)
    phrases = []
    for column in np.argsort(-sizes):
        if_high, if_low = meanings[column]
        phrase = if_low if deviations[column] < 0 else if_high
        if sizes[column] >= 0.6 * sizes.max() and phrase not in phrases:
            phrases.append(phrase)
    return phrases[:2]


def _profiles(evidence: Evidence) -> np.ndarray:
    return np.hstack([evidence.appearance, evidence.misfit, evidence.codes])


def _column_scale(evidence: Evidence, used: np.ndarray) -> np.ndarray:
    """Return the factor of each column of a profile.

    The networks learn a small set by heart, so there a large residual only shows that an image is
    new. Its statistics are then scaled down, until they sink under the ridge and stop counting.
    """
    residual_scale = min(1, len(evidence.codes) / MEMORISED_BELOW) ** 2
    return np.concatenate(
        [
            used.astype(float),
            np.full(evidence.misfit.shape[1], residual_scale),
            CODE_SPREAD / np.maximum(evidence.codes.std(0), 1e-12),
        ]
    )


def _standardise(values: np.ndarray, quartiles: np.ndarray) -> np.ndarray:
    median, upper = quartiles
    return (values - median) / max(upper - median, MIN_SPREAD)


def _combine(signals: np.ndarray, quartiles: np.ndarray) -> np.ndarray:
    """Add the negative log-likelihood and the pixels' error, each standardised."""
    nll, pixel_error = map(_standardise, signals, quartiles)
    # Blank and blurred images have very familiar pixels, which must not excuse them.
    return nll + PIXEL_WEIGHT * pixel_error.clip(min=-2)


def _concentrate(profiles: np.ndarray, support_fraction: float, seed: int) -> np.ndarray:
    """Return each image's component, or -1 if it is not taken for an inlier.

    These are MCD's concentration steps, with several components because real images have classes.
    """
    n_components = int(np.clip(len(profiles) // IMAGES_PER_COMPONENT, 1, MAX_COMPONENTS))
    members = cluster(profiles, n_components, RIDGE, seed)
    for _ in range(CONCENTRATION_STEPS):
        log_joint = _fit_mixture(profiles, members).log_joint(profiles, DEGREES_OF_FREEDOM)
        log_density = logsumexp(log_joint, axis=1)
        is_inlier = log_density >= np.quantile(log_density, 1 - support_fraction)
        members = np.where(is_inlier, log_joint.argmax(1), -1)
    return members


def _fit_mixture(profiles: np.ndarray, members: np.ndarray) -> Mixture:
    inliers = members >= 0
    mixture = Mixture.from_labels(profiles[inliers], members[inliers], RIDGE, PRIOR)
    # Correlations need many more images than columns, and are shrunk where there are not.
    n_columns = profiles.shape[1]
    shrinkage = min(0.9, (n_columns / inliers.sum()) ** 2)
    factors = 1 - shrinkage * (1 - np.eye(n_columns))
    return mixture._replace(covariances=mixture.covariances * factors)


def _fit_inliers(
    profiles: np.ndarray, thumbnails: np.ndarray, members: np.ndarray, seed: int
) -> tuple[Mixture, PixelBasis]:
    return _fit_mixture(profiles, members), PixelBasis.fit(thumbnails[members >= 0], seed)


def _calibrate(
    profiles: np.ndarray, thumbnails: np.ndarray, members: np.ndarray, seed: int
) -> np.ndarray:
    """Return the quartiles of cross-validated signals, so that the threshold suits new images."""
    signals = np.empty((2, len(profiles)))
    for fold in range(FOLDS):
        held_out = np.arange(len(profiles)) % FOLDS == fold
        mixture, basis = _fit_inliers(profiles, thumbnails, np.where(held_out, -1, members), seed)
        log_joint = mixture.log_joint(profiles[held_out], DEGREES_OF_FREEDOM)
        signals[0, held_out] = -logsumexp(log_joint, axis=1)
        signals[1, held_out] = basis.log_errors(thumbnails[held_out])
    quartiles = np.quantile(signals, QUARTILES, axis=1).T
    return np.vstack([quartiles, np.quantile(_combine(signals, quartiles), QUARTILES)])
