"""The check `damaged`: images whose texture differs from the set's in a way that damage causes.

Texture features are whitened by the covariance of the set's inliers, so whatever varies among those
counts little: dark is normal in night photos. Synthetic corruptions of the set's own images then
show in which directions damage moves the features. An image's score is the higher of two:

- its *match* with the nearest known kind of damage, which also names the reason;
- for unknown kinds, its *distance* in all directions, with more weight on those of any corruption.
"""

import zlib
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from PIL.Image import Resampling
from scipy.linalg import solve_triangular

from rkm.corruptions import CORRUPTIONS, HARMLESS
from rkm.corruptions.exposure import exposure_tolerance
from rkm.numerics.neighbours import blocks
from rkm.scan.checks.base import CheckResult, Results, score_in_blocks, unit
from rkm.scan.common_damage import Examples, common_damage
from rkm.scan.features import Job, corruption_named, extract
from rkm.scan.scales import read_overview
from rkm.scan.scanned_set import Features, ScannedSet

UNKNOWN = "unlike the rest in texture"
BLOCK = 1000  # This many images are compared with the inliers at a time.


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen on photographs of flowers and of mixed content."""

    # More images add time, and little to a covariance of some 500 columns.
    max_images: int = 3000
    # This many images get each corruption, and this many each harmless change. One costs over half
    # as much as scanning an image, and twice as many gained little.
    n_corrupted: int = 10
    n_harmless: int = 40
    # A fixed camera is recognised from this many images, shrunk to this side. Each change of
    # exposure is then applied to `n_drifted` of them. More of any cost time in every such scan.
    n_camera_images: int = 40
    camera_side: int = 64
    n_drifted: int = 8

    # This share of each column's variance is added to the covariance. Less trusts the faint
    # directions of a small set too far.
    ridge: float = 0.6
    # A column varies by at least this share of what damage does to it, so that a uniform set is
    # not scored on trifles.
    min_deviation: float = 0.1
    # Harmless changes count as this share of the set. More excuses them better, and the damage
    # that resembles them too.
    harmless_share: float = 0.1
    # The variance from a fixed camera's drifting light counts this many times, so that it is no
    # fault. More would hide real faults of exposure.
    drift_weight: float = 10.0

    # The opening rounds whiten less, and keep only the best `opening_share` of the images as
    # inliers. Otherwise common damage would whiten itself away.
    opening_ridges: tuple[float, ...] = (1000.0, 30.0, 3.0)
    opening_share: float = 0.55
    # In those rounds, each kind of damage counts as at least this many deviations away, so that a
    # faint kind does not make clean images suspect.
    opening_deviations: float = 5
    # Each later round costs a factorisation. They end sooner if the inliers stop changing.
    max_refits: int = 6
    # Up to this score an image is an inlier, so that odd but clean ones widen what is normal.
    max_inlier_score: float = 1.35
    # For a common kind of damage the bound is lower, or its mild cases would let the rest in.
    max_inlier_score_if_common: float = 0.35
    # A kind is common if this share and this number of images exceed the higher bound for it. The
    # bound starts to fall at half as many, or else one file could change many flags.
    # Without the number, a small set would lose a clean third of itself.
    common_share: float = 0.02
    common_count: int = 10
    # In such counts, an image goes from clean to damaged within this distance of a threshold.
    soft_margin: float = 0.25

    # To score an image, its nearest 1.5% are left out of the covariance, so that similar corrupted
    # images cannot mask each other. Larger groups still do.
    left_out_share: float = 0.015
    # A corruption is ignored if it moves the features by less than this share of the median one.
    # A colour cast on a grey image shows nothing but noise.
    min_shift: float = 0.1
    # A match is divided by this power of the image's distance. With less, an image that is odd in
    # any way would match every kind.
    distance_power: float = 0.6
    # In the distance, the directions that no corruption took have this weight. More finds unknown
    # kinds of damage, and flags more images that are merely unusual.
    unknown_weight: float = 0.3

    # The thresholds of the match and of the distance lie this many times as far from the median as
    # the upper quartile does. Less finds milder damage, and flags more clean images.
    match_steps: float = 5.3
    distance_steps: float = 4.6
    # Of a clean set, about this share scores above this. The excess estimates the damaged share.
    tail_score: float = 0.7
    clean_tail: float = 0.065
    # At each of these estimates, a match must be this many times as far from the median. The
    # more images are damaged, the likelier it is that a doubtful one is too.
    damaged_shares: tuple[float, ...] = (0, 0.02, 0.2)
    threshold_factors: tuple[float, ...] = (1.15, 1, 0.95)
    # A step is at least this long, for sets so uniform that their quartiles coincide.
    min_step: float = 0.05
    # A match must also reach this share of the kind's typical one, as a mild likeness is innocent.
    min_match_share: float = 0.55
    # From this share of the score on, the match names the reason. Less names more images, and more
    # of them wrongly.
    naming_share: float = 0.7


SETTINGS = Settings()


class Corrupted(NamedTuple):
    """A row for each synthetic corruption of one of the set's images."""

    before: np.ndarray  # texture features
    after: np.ndarray
    reasons: np.ndarray  # the kind of damage in the table's words, or HARMLESS

    def take(self, rows: np.ndarray) -> "Corrupted":
        return Corrupted(*(part[rows] for part in self))

    def shifts(self) -> np.ndarray:
        return self.after.astype(float) - self.before


class Signals(NamedTuple):
    """What an image's score is made from."""

    matches: np.ndarray  # (N, kinds)
    distances: np.ndarray  # (N,), as logarithms


@dataclass(frozen=True)
class Damaged:
    """The inliers' covariance, and the directions of the known kinds of damage."""

    MIN_IMAGES: ClassVar[int] = 20

    inliers: np.ndarray  # their texture features
    whitener: np.ndarray  # W, where W Wᵀ is the inverse of their regularised scatter
    directions: np.ndarray  # the whitened shift of each corruption, at unit length
    kinds: np.ndarray  # the mean of those for each reason, at unit length
    reasons: np.ndarray
    medians: np.ndarray  # of the best match, and of the distance
    thresholds: np.ndarray  # of each kind's match, and last of the distance

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        features = scanned.distinct_features()
        corrupted = _apply_plan(scanned, features, corruption_plan(features.keys))
        drifts = _exposure_drifts(scanned, features)
        return cls.from_textures(features.textures[: SETTINGS.max_images], corrupted, drifts)

    @classmethod
    def from_textures(cls, textures: np.ndarray, corrupted: Corrupted, drifts: np.ndarray) -> Self:
        """Choose the inliers and fit to them in turn. `drifts` are further harmless shifts."""
        count = len(textures)
        shifts = corrupted.shifts()
        is_harmless = corrupted.reasons == HARMLESS
        floor = SETTINGS.min_deviation**2 * np.square(shifts).mean(0) + 1e-8
        scales = np.sqrt(textures.var(0, dtype=float) + floor)
        # From here on, the images that were corrupted have the rows after the set's own.
        examples = Examples(corrupted.before / scales, shifts / scales, corrupted.reasons)
        in_group = common_damage(textures / scales, examples)
        is_inlier, is_usable = np.split(~in_group, [count])
        candidates = np.flatnonzero(is_inlier)
        # This is over all the candidates, or a column that is constant among the inliers would
        # outweigh the rest.
        variances = textures[candidates].var(0, dtype=float) + floor
        for ridge in (*SETTINGS.opening_ridges, *[SETTINGS.ridge] * SETTINGS.max_refits):
            is_opening = ridge > SETTINGS.ridge
            added = _added_covariance(ridge, variances, shifts[is_usable & is_harmless], drifts)
            known = corrupted.take(is_usable & ~is_harmless)
            check, typical_matches = cls._uncalibrated(textures[is_inlier], added, known)
            signals = check._signals(np.vstack([textures, corrupted.before]))
            inlier_rows = np.flatnonzero(is_inlier)
            check = check._calibrated(signals, inlier_rows, typical_matches)
            if is_opening:
                passes = _opening_inliers(signals.matches, candidates, inlier_rows, typical_matches)
                passes &= ~in_group
            else:
                passes = _later_inliers(check._scores(signals)[0], candidates, in_group)
            if not is_opening and (passes[:count] == is_inlier).all():
                break
            is_inlier, has_clean_source = np.split(passes, [count])
            # Blurring a blurred image shows little, and giving it a backdrop would excuse blur.
            if (has_clean_source & ~is_harmless).any():
                is_usable = has_clean_source
        return check._for_the_damaged_share(Signals(*(part[:count] for part in signals)))

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        return score_in_blocks(lambda block: self.score_textures(block.textures), scanned.features)

    def score_textures(self, textures: np.ndarray) -> CheckResult:
        by_kind, by_distance = self._scores(self._signals(textures))
        by_match = by_kind.max(1)
        scores = np.maximum(by_match, by_distance)
        is_named = by_match >= SETTINGS.naming_share * np.minimum(scores, 1)
        return CheckResult(scores, np.where(is_named, self.reasons[by_kind.argmax(1)], UNKNOWN))

    @classmethod
    def _uncalibrated(
        cls, inliers: np.ndarray, added: np.ndarray, corrupted: Corrupted
    ) -> tuple[Self, np.ndarray]:
        """Return the check without thresholds, and the median match of each kind's corruptions."""
        mean = inliers.mean(0, dtype=float)
        root = np.linalg.cholesky((inliers - mean).T @ (inliers - mean) + len(inliers) * added)
        whitener = solve_triangular(root, np.eye(len(mean)), lower=True).T
        shifts = corrupted.shifts() @ whitener
        lengths = np.linalg.norm(shifts, axis=1)
        is_clear = lengths >= SETTINGS.min_shift * np.median(lengths)
        directions, corrupted = unit(shifts[is_clear]), corrupted.take(is_clear)
        reasons, kind_of = np.unique(corrupted.reasons, return_inverse=True)
        members = np.arange(len(reasons))[:, None] == kind_of
        sums = members @ directions
        # Each corrupted image is matched with the others of its kind, and not with itself.
        white = (corrupted.after - mean) @ whitener * np.sqrt(len(inliers))
        matches = (white * unit(sums[kind_of] - directions)).sum(1)
        matches /= (np.linalg.norm(white, axis=1) + 1e-6) ** SETTINGS.distance_power
        typical_matches = np.array([np.median(matches[own]) for own in members])
        whitener, directions, kinds = (
            part.astype(np.float32) for part in (whitener, directions, unit(sums))
        )
        check = cls(inliers, whitener, directions, kinds, reasons, np.empty(0), np.empty(0))
        return check, typical_matches

    def _calibrated(
        self, signals: Signals, inlier_rows: np.ndarray, typical_matches: np.ndarray
    ) -> Self:
        """Return the check with the medians and thresholds that the inliers' signals give."""
        both = np.array([signals.matches.max(1), signals.distances])[:, inlier_rows]
        medians, upper = np.quantile(both, (0.5, 0.75), axis=1)
        steps = np.maximum(upper - medians, SETTINGS.min_step)
        match, distance = medians + steps * (SETTINGS.match_steps, SETTINGS.distance_steps)
        by_kind = np.maximum(match, SETTINGS.min_match_share * typical_matches)
        return replace(self, medians=medians, thresholds=np.append(by_kind, distance))

    def _for_the_damaged_share(self, signals: Signals) -> Self:
        """Return the check with its kinds' thresholds moved by how much of the set is damaged."""
        by_kind, by_distance = self._scores(signals)
        tail = _softly_above(np.maximum(by_kind.max(1), by_distance), SETTINGS.tail_score).mean()
        share = (tail - SETTINGS.clean_tail) / (1 - SETTINGS.clean_tail)
        factor = np.interp(share, SETTINGS.damaged_shares, SETTINGS.threshold_factors)
        by_match = self.medians[0] + factor * (self.thresholds[:-1] - self.medians[0])
        return replace(self, thresholds=np.append(by_match, self.thresholds[-1]))

    def _scores(self, signals: Signals) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores by the match with each kind, (N, kinds), and by the distance, (N,)."""
        match, distance = self.medians
        return (
            (signals.matches - match) / (self.thresholds[:-1] - match),
            (signals.distances - distance) / (self.thresholds[-1] - distance),
        )

    def _signals(self, textures: np.ndarray) -> Signals:
        mean = self.inliers.mean(0, dtype=float)
        inliers = (self.inliers - mean) @ self.whitener
        gram = inliers @ inliers.T
        scale = np.sqrt(len(inliers))  # The whitener is that of the scatter, not the covariance.
        parts = []
        for block in blocks(len(textures), BLOCK):
            white = (textures[block] - mean) @ self.whitener
            left_out = _without_neighbours(white, inliers, gram) * scale
            squared = scale * (white * left_out).sum(1) + 1e-12
            along_known = len(mean) * np.square(left_out @ self.directions.T).mean(1)
            matches = left_out @ self.kinds.T / squared[:, None] ** (SETTINGS.distance_power / 2)
            distances = np.log(along_known + SETTINGS.unknown_weight * squared) / 2
            parts.append((matches, distances))
        return Signals(*map(np.concatenate, zip(*parts, strict=True)))


def _added_covariance(
    ridge: float, variances: np.ndarray, harmless: np.ndarray, drifts: np.ndarray
) -> np.ndarray:
    """Return what is added to the inliers' covariance: a ridge, and the shifts to overlook."""
    added = SETTINGS.harmless_share * harmless.T @ harmless / max(1, len(harmless))
    added += np.diag(ridge * variances)
    if len(drifts):
        added += SETTINGS.drift_weight * max(1, ridge) * drifts.T @ drifts / len(drifts)
    return added


def _opening_inliers(
    matches: np.ndarray,
    candidates: np.ndarray,
    inlier_rows: np.ndarray,
    typical_matches: np.ndarray,
) -> np.ndarray:
    """Mark the rows that have gone the least part of the way towards any kind of damage.

    Unlike a score, that part does not depend on how common the kind is. The rows of the
    `candidates` decide the limit.
    """
    low, median = np.quantile(matches[inlier_rows], (0.15, 0.5), axis=0)
    least_way = SETTINGS.opening_deviations * (median - low) + 1e-9
    suspicion = ((matches - median) / np.maximum(typical_matches - median, least_way)).max(1)
    return suspicion <= np.quantile(suspicion[candidates], SETTINGS.opening_share)


def _later_inliers(by_kind: np.ndarray, candidates: np.ndarray, in_group: np.ndarray) -> np.ndarray:
    """Mark the rows whose scores are low for every kind, and at least half of the `candidates`.

    A row that was found `in_group` with common damage has the lowest bound for every kind.
    """
    highest, lowest = SETTINGS.max_inlier_score, SETTINGS.max_inlier_score_if_common
    common = max(SETTINGS.common_count, SETTINGS.common_share * len(candidates))
    n_outliers = _softly_above(by_kind[candidates], highest).sum(0)
    bounds = np.interp(n_outliers, (common / 2, common), (highest, lowest))
    suspicion = (by_kind / np.where(in_group[:, None], lowest, bounds)).max(1)
    return suspicion <= max(1, np.median(suspicion[candidates]))


def _softly_above(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Return 1 for a score far above the threshold, 0 for one far below, and a ramp between."""
    return ((scores - threshold) / (2 * SETTINGS.soft_margin) + 0.5).clip(0, 1)


def _without_neighbours(white: np.ndarray, inliers: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Return (I − BᵀB)⁻¹w for each whitened row w, where B holds the inliers most like it.

    By Woodbury's identity, this scores an image as if neither it nor its neighbours had shaped the
    covariance. Otherwise a dozen images with one rare fault would make that fault ordinary.
    """
    products = white @ inliers.T
    count = 1 + int(SETTINGS.left_out_share * len(inliers))
    neighbours = np.argpartition(-products, count - 1, axis=1)[:, :count]
    system = np.eye(count) - gram[neighbours[:, :, None], neighbours[:, None]]
    solved = np.linalg.solve(system, np.take_along_axis(products, neighbours, 1)[..., None])
    weights = np.zeros_like(products)
    np.put_along_axis(weights, neighbours, solved[..., 0], 1)
    return white + weights @ inliers


def corruption_plan(keys: np.ndarray) -> list[tuple[int, str]]:
    """Return which images to corrupt, by their places among the keys, and with what.

    Each corruption takes the images whose keys are nearest to a hash of its own name. So a few new
    files change little of the plan, and the features of the rest are still in the cache.
    """
    plan = []
    for name, corruption in CORRUPTIONS.photos.items():
        count = SETTINGS.n_harmless if corruption.reason == HARMLESS else SETTINGS.n_corrupted
        distances = keys ^ np.uint64(zlib.crc32(name.encode()) << 32)
        nearest = np.argpartition(distances, min(count, len(keys)) - 1)[:count]
        plan += [(place, name) for place in nearest.tolist()]
    return sorted(plan)


def _exposure_drifts(scanned: ScannedSet, distinct: Features) -> np.ndarray:
    """Return the shifts that small changes of exposure cause, or none unless the camera is fixed.

    Near black or white, a few grey levels clip a flat area and take away its grain. Among images
    that are nearly identical, that would pass for damage.
    """
    sizes = distinct.sizes[: SETTINGS.n_camera_images]
    usual = np.flatnonzero((sizes == np.median(sizes, axis=0)).all(1))
    if len(usual) <= len(sizes) / 2:
        return np.empty(0)
    width, height = np.minimum(sizes[usual[0]], SETTINGS.camera_side).tolist()
    rows = scanned.rows[scanned.distinct[usual]].tolist()
    overviews = (read_overview(scanned.images, row) for row in rows)
    small = np.array([overview.resize((width, height), Resampling.BOX) for overview in overviews])
    if not exposure_tolerance(torch.from_numpy(small)):
        return np.empty(0)
    # The sources range from dark to bright, since what has been clipped cannot drift back.
    by_exposure = usual[small.mean((1, 2, 3)).argsort(kind="stable")]
    ranks = np.linspace(0, len(usual) - 1, SETTINGS.n_drifted + 2)[1:-1].round().astype(int)
    plan = list(product(by_exposure[ranks].tolist(), CORRUPTIONS.drifts))
    return _apply_plan(scanned, distinct, plan).shifts()


def _apply_plan(scanned: ScannedSet, distinct: Features, plan: list[tuple[int, str]]) -> Corrupted:
    """Corrupt the distinct images at the plan's places, leaving out any that cannot be read."""
    jobs = [Job(int(scanned.rows[scanned.distinct[place]]), name) for place, name in plan]
    records = dict(extract(scanned.images, scanned.backbone, jobs, "learn"))
    done = sorted(records)
    return Corrupted(
        distinct.textures[np.array([plan[number][0] for number in done], int)],
        np.array([records[number].texture for number in done]),
        np.array([corruption_named(plan[number][1]).reason for number in done]),
    )
