"""The default scheme: set foreign groups aside, then describe the ordinary images by a mixture."""

import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from rkm.corruptions.exposure import follows_exposure
from rkm.genrkm.outliers.groups import Groups, find_groups
from rkm.genrkm.outliers.schemes import Sample, Scorer, Weighting
from rkm.genrkm.outliers.scorers import Evidence, ProfileScorer
from rkm.genrkm.outliers.statistics import TINT, Counted
from rkm.utils.errors import parameter

PICKED_PIXELS = 32  # at most, along each side
EXAMPLES = 3


class Scheme(Weighting):
    alpha = 0.99
    support_fraction = 0.85
    tolerates_drift = True

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.groups: Groups | None = None  # they come from the pixels, so the first round's stay

    def fit(self, evidence: Evidence) -> Scorer:
        sample, statistics = self.sample, evidence.appearance
        meanings = sample.meanings[: statistics.shape[1]]
        fixed_camera = sample.exposure_changes is not None
        used = np.array(
            [not (fixed_camera and isinstance(meaning, Counted)) for meaning in meanings]
        )
        tints = np.array([meaning == TINT for meaning in meanings])
        # Where tints vary widely the clusters follow them, so look without them too.
        views = [used, used & ~tints] if tints.any() else [used]
        # On matrices this small, threads only wait for each other.
        with threadpool_limits(1, "blas"):
            if not self.groups:
                self.groups = self._find_groups([statistics.compress(v, 1) for v in views])
                self._warn_of_halves(self.groups)
            support = sample.support_fraction
            return ProfileScorer.fit(evidence, self.groups, support, sample.seed, used)

    def _find_groups(self, views: list[np.ndarray]) -> Groups:
        images, known = self.sample.images, self.sample.contamination
        # Picked, not averaged, so that noise survives.
        down, across = (-(-side // PICKED_PIXELS) for side in images.shape[1:3])
        # A group far larger than the known share of outliers is part of the data.
        most = None if known is None else 2 * known
        groups = find_groups(views, images[:, ::down, ::across] / 255, self.sample.seed, most)
        if self.sample.exposure_changes is None:
            return groups
        real = ~follows_exposure(groups.labels, self.sample.exposure_changes)
        return Groups(groups.labels, groups.set_aside & real, groups.large & real)

    def _warn_of_halves(self, groups: Groups) -> None:
        if not (smaller := groups.large).any():
            return
        first, second = (
            f"{part.mean():.0%} like {', '.join(np.array(self.sample.names)[part][:EXAMPLES])}"
            for part in (~smaller, smaller)
        )
        outcome = (
            "The second looks like noise, and is flagged. If it is not, fit each group alone."
            if groups.set_aside[smaller].all()
            else "Both are learnt. If the second is junk, give its share with "
            f"{parameter('contamination')}."
        )
        warnings.warn(
            f"The images fall into two large groups: {first}, and {second}. {outcome}", stacklevel=2
        )
