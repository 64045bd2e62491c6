"""A threshold for outlier scores, from the scores themselves (the empirical null of Efron 2004).

Higher scores are worse, and those of the inliers should be roughly normal. All estimates change
smoothly with the scores, so one replaced row barely moves the threshold.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, ndtri

# More steps of EM let the inliers' component creep over a tail of outliers, or the other way round.
N_STEPS = 15
FIRST_SHARE = 0.1  # of outliers
LOW_QUANTILE = 0.1


class Null(NamedTuple):
    """The normal distribution of the inliers' scores."""

    centre: float
    deviation: float

    @classmethod
    def of_lower_half(cls, scores: np.ndarray, prior_scatter: float) -> Self:
        """Estimate it from the lower half of the scores, which holds hardly any outliers.

        `prior_scatter` is a sum of squares that is added to theirs, as a few can be close by luck.
        """
        low, median = np.quantile(scores, (LOW_QUANTILE, 0.5))
        deviation = (low - median) / ndtri(LOW_QUANTILE)
        return cls(float(median), float(np.sqrt(deviation**2 + prior_scatter / len(scores))))

    def at(self, deviations: float) -> float:
        """Return the score that lies this many deviations above the centre."""
        return self.centre + deviations * self.deviation


def mixture_threshold(scores: np.ndarray, shift: float, prior_scatter: float) -> float:
    """Return the score above which a row is more likely an outlier than an inlier.

    EM fits two normal components of one width, and the outliers' share. Their centre lies `shift`
    plus one deviation above the inliers'. The fewer they are, the higher is the threshold.
    `prior_scatter` is that of `Null.of_lower_half`.
    """
    null, share = Null.of_lower_half(scores, prior_scatter), FIRST_SHARE
    for _ in range(N_STEPS):
        slope, threshold = _log_odds_line(null, share, shift)
        inlying = expit(slope * (threshold - scores))
        centre = np.average(scores, weights=inlying)
        variance = np.average((scores - centre) ** 2, weights=inlying)
        null = Null(float(centre), float(np.sqrt(variance + prior_scatter / len(scores))))
        # Jeffreys' prior keeps the share above zero, and the outliers are a minority by definition.
        share = min(0.5, ((1 - inlying).sum() + 0.5) / (len(scores) + 1))
    return _log_odds_line(null, share, shift)[1]


def _log_odds_line(null: Null, share: float, shift: float) -> tuple[float, float]:
    """Return the slope and the zero of an outlier's log odds, which are linear in the score."""
    distance = shift + null.deviation
    slope = distance / null.deviation**2
    return slope, float(null.centre + distance / 2 - logit(share) / slope)
