"""A deterministic MCD on the codes. It is unreliable, and stays for those who already use it."""

import warnings

from rkm.detection.scorers import CodeScorer, Evidence
from rkm.detection.weighting import Sample, Scorer, Weighting
from rkm.numerics.mcd import multistart_mcd


class Scheme(Weighting):
    takes_scan = False

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        warnings.warn(
            "The scheme multistart can miss every outlier, as it does on the default run. "
            "Use reweight.scheme=profile.",
            stacklevel=2,
        )

    def fit(self, evidence: Evidence) -> Scorer:
        support = self.sample.support_fraction
        return CodeScorer(*multistart_mcd(evidence.codes, support, evidence.errors))
