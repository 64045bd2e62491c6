"""Images whose look has moved away from the set's, in a way that damage moves it.

Looks are whitened by the covariance of the set's sound images, so whatever varies among those
counts little: dark is normal in night photos. The lessons then show which ways damage goes.
Two signals follow. One is how far an image lies along the nearest taught kind, which also names
the reason. The other, for kinds that nobody listed, is its distance in all directions, with more
weight on those that any lesson took.

The constants were chosen on photographs of flowers and of mixed subjects.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from rkm.scan.checks.base import CheckResult, Corrupted, Features, FitData, find, unit

UNKNOWN = "unlike the rest in texture"
MAX_FITTED = 3000  # more add time, and little to a covariance of some 500 columns
BLOCK = 1000  # images judged at a time
RIDGE = 0.6  # of each column's variance; less trusts the faint directions of a small set too far
NEGLIGIBLE = 0.1  # of what damage does to a column; so a uniform set is not judged on trifles
HARMLESS = 0.1  # the share of the set that harmless changes count as
DRIFT = (
    10.0  # times the variance that a fixed camera's drifting light gives, so that it is no fault
)
# The first rounds whiten less and trust only the best, or common damage would whiten itself away.
OPENING_RIDGES, OPENING_SHARE = (1000.0, 30.0, 3.0), 0.55
FAR = 5  # in those rounds, a kind's lessons count as at least this many deviations away
MAX_ROUNDS = 6  # refits; each costs a factorisation, and they end once the suspects settle
ADMITTED = 1.35  # up to this match an image shapes the norm, so that odd but sound ones widen it
# Where this share of the set has one kind of damage, its mild cases would let the rest in.
# Up to FEW images do not make a kind common, or a small set would lose a sound third of itself.
COMMON, FEW, MILD = 0.02, 10, 0.35
KIN = 0.015  # the share of the set that is left out with an image; larger groups excuse each other
FAINT = 0.1  # of the median lesson's shift; a colour cast on a grey image teaches nothing
DISCOUNT = 0.6  # the power of its distance by which an odd image's match with a kind is divided
UNTAUGHT = 0.3  # the weight of the directions that no lesson took
TAUGHT_CUT, UNKNOWN_CUT = 5.3, 4.6  # in steps from the median to the upper quartile
STRENGTH = 0.55  # of its median lesson's match, which a kind needs too: mild likeness is innocent
MIN_STEP = 0.05  # for sets so uniform that their quartiles coincide
CLEAR = 0.7  # from this share of the score on, the taught signal names the reason


class Signals(NamedTuple):
    matches: np.ndarray  # (N, kinds)
    distances: np.ndarray  # logarithms


@dataclass(frozen=True)
class Damaged:
    MIN_IMAGES: ClassVar[int] = 20
    NEEDS: ClassVar[str] = "lessons"

    trusted: np.ndarray  # looks
    whitener: np.ndarray  # W, with W Wᵀ the inverse of their scatter and its additions
    lessons: np.ndarray  # whitened shifts, at unit length
    kinds: np.ndarray  # their mean for each reason, likewise
    reasons: np.ndarray
    medians: np.ndarray  # of the best match, and of the distance
    cuts: np.ndarray  # of each kind's match, and last of the distance

    @classmethod
    def fit(cls, study: FitData) -> Self:
        assert study.lessons is not None
        looks, lessons = study.features.looks[:MAX_FITTED], study.lessons
        sources = study.features.looks[find(study.features.keys, lessons.keys)]
        shifts, harmless = lessons.looks.astype(float) - sources, lessons.reasons == ""
        # Of all the images, or a measure that is constant among the trusted outweighs the rest.
        variance = looks.var(0, dtype=float) + NEGLIGIBLE**2 * np.square(shifts).mean(0) + 1e-8
        trusted, usable = np.ones(len(looks), bool), np.ones(len(shifts), bool)
        for ridge in (*OPENING_RIDGES, *[RIDGE] * MAX_ROUNDS):
            allowed, taught = shifts[usable & harmless], usable & ~harmless
            added = HARMLESS * allowed.T @ allowed / max(1, len(allowed))
            added += np.diag(ridge * variance)
            if len(study.drifts):
                added += DRIFT * max(1, ridge) * study.drifts.T @ study.drifts / len(study.drifts)
            check, strengths = cls._of(looks[trusted], added, lessons.take(taught), shifts[taught])
            signals = check._signals(np.vstack([looks, sources]))
            own = np.arange(len(looks))
            check = check._calibrated(signals, own[trusted], strengths)
            if ridge > RIDGE:
                suspicion = _suspicion(signals.matches, own[trusted], strengths)
                limit = np.quantile(suspicion[own], OPENING_SHARE)
            else:
                by_kind = check._scores(signals)[0]
                common = (by_kind[own] > 1).sum(0) > max(FEW, COMMON * len(looks))
                suspicion = (by_kind / np.where(common, MILD, ADMITTED)).max(1)
                limit = max(1, np.median(suspicion[own]))
            before, (trusted, sound) = trusted, np.split(suspicion <= limit, [len(looks)])
            if ridge == RIDGE and (before == trusted).all():
                break
            # Blurring a blurred image teaches little, and giving it a backdrop would excuse blur.
            usable = sound if (sound & ~harmless).any() else usable
        return check

    def judge(self, features: Features) -> CheckResult:
        by_kind, unknown = self._scores(self._signals(features.looks))
        taught = by_kind.max(1)
        scores = np.maximum(taught, unknown)
        named = taught >= CLEAR * np.minimum(scores, 1)
        return CheckResult(scores, np.where(named, self.reasons[by_kind.argmax(1)], UNKNOWN))

    @classmethod
    def _of(
        cls, trusted: np.ndarray, added: np.ndarray, lessons: Corrupted, shifts: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """The check without its cuts, and how well the median lesson of each kind matches it."""
        mean = trusted.mean(0, dtype=float)
        root = np.linalg.cholesky((trusted - mean).T @ (trusted - mean) + len(trusted) * added)
        whitener = solve_triangular(root, np.eye(len(mean)), lower=True).T
        shifts = shifts @ whitener
        sizes = np.linalg.norm(shifts, axis=1)
        clear = sizes >= FAINT * np.median(sizes)
        shifts, lessons = unit(shifts[clear]), lessons.take(clear)
        reasons, kind = np.unique(lessons.reasons, return_inverse=True)
        members = np.arange(len(reasons))[:, None] == kind
        sums = members @ shifts
        spoiled = (lessons.looks - mean) @ whitener * np.sqrt(len(trusted))
        matches = (spoiled * unit(sums[kind] - shifts)).sum(1)  # each with the others of its kind
        matches /= (np.linalg.norm(spoiled, axis=1) + 1e-6) ** DISCOUNT
        strengths = np.array([np.median(matches[own]) for own in members])
        whitener, shifts, kinds = (a.astype(np.float32) for a in (whitener, shifts, unit(sums)))
        return cls(trusted, whitener, shifts, kinds, reasons, np.empty(0), np.empty(0)), strengths

    def _calibrated(self, signals: Signals, trusted: np.ndarray, strengths: np.ndarray) -> Self:
        both = np.array([signals.matches.max(1), signals.distances])[:, trusted]
        medians, upper = np.quantile(both, (0.5, 0.75), axis=1)
        steps = np.maximum(upper - medians, MIN_STEP)
        taught, unknown = medians + steps * (TAUGHT_CUT, UNKNOWN_CUT)
        cuts = np.append(np.maximum(taught, STRENGTH * strengths), unknown)
        return replace(self, medians=medians, cuts=cuts)

    def _scores(self, signals: Signals) -> tuple[np.ndarray, np.ndarray]:
        """By each kind, and by distance."""
        match, distance = self.medians
        return (
            (signals.matches - match) / (self.cuts[:-1] - match),
            (signals.distances - distance) / (self.cuts[-1] - distance),
        )

    def _signals(self, looks: np.ndarray) -> Signals:
        mean = self.trusted.mean(0, dtype=float)
        trusted = (self.trusted - mean) @ self.whitener
        among, count, parts = trusted @ trusted.T, len(trusted), []
        for start in range(0, len(looks), BLOCK):
            white = (looks[start : start + BLOCK] - mean) @ self.whitener
            alone = _without_kin(white, trusted, among) * np.sqrt(count)
            squared = np.sqrt(count) * (white * alone).sum(1) + 1e-12
            along = len(mean) * np.square(alone @ self.lessons.T).mean(1)
            matches = alone @ self.kinds.T / squared[:, None] ** (DISCOUNT / 2)
            parts.append((matches, np.log(along + UNTAUGHT * squared) / 2))
        return Signals(*map(np.concatenate, zip(*parts, strict=True)))


def _suspicion(matches: np.ndarray, trusted: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """By the share of the way to a kind's lessons, which holds however common that kind is."""
    low, median = np.quantile(matches[trusted], (0.15, 0.5), axis=0)
    way = np.maximum(strengths - median, FAR * (median - low) + 1e-9)
    return ((matches - median) / way).max(1)


def _without_kin(white: np.ndarray, trusted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """(I − BᵀB)⁻¹w by Woodbury's identity, where B holds the trusted rows most like the row w.

    So each image is judged as if neither it nor its like had shaped the covariance. Otherwise a
    dozen images with one rare fault would make that fault ordinary.
    """
    products, count = white @ trusted.T, 1 + int(KIN * len(trusted))
    kin = np.argpartition(-products, count - 1, axis=1)[:, :count]
    system = np.eye(count) - among[kin[:, :, None], kin[:, None]]
    solved = np.linalg.solve(system, np.take_along_axis(products, kin, 1)[..., None])
    weights = np.zeros_like(products)
    np.put_along_axis(weights, kin, solved[..., 0], 1)
    return white + weights @ trusted
