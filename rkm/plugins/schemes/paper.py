"""The paper's scheme to the letter (eq. 9 and 10): MCD on the codes."""

from rkm.genrkm.outliers.schemes import Scorer, Weighting
from rkm.genrkm.outliers.scorers import CodeScorer, Evidence
from rkm.numerics.mcd import fast_mcd


class Scheme(Weighting):
    takes_scan = False

    def fit(self, evidence: Evidence) -> Scorer:
        return CodeScorer(*fast_mcd(evidence.codes, self.sample.support_fraction, self.sample.seed))
