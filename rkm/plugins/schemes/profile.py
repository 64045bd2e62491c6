"""The default scheme: set foreign groups aside, then describe the ordinary images by a mixture."""

import numpy as np
from threadpoolctl import threadpool_limits

from rkm.detection.groups import MAX_SHARE, Groups, find_groups
from rkm.detection.image_statistics import TINT
from rkm.detection.scorers import Evidence, ProfileScorer
from rkm.detection.weighting import Scorer, Weighting

PICKED_PIXELS = 32  # at most, along each side


class Scheme(Weighting):
    alpha = 0.99
    support_fraction = 0.85
    groups: Groups | None = None  # they come from the pixels, so the first round's stay

    def fit(self, evidence: Evidence) -> Scorer:
        sample = self.sample
        # On matrices this small, threads only wait for each other.
        with threadpool_limits(1, "blas"):
            self.groups = self.groups or self._find_groups(evidence.appearance)
            return ProfileScorer.fit(evidence, self.groups, sample.support_fraction, sample.seed)

    def _find_groups(self, statistics: np.ndarray) -> Groups:
        images, known = self.sample.images, self.sample.contamination
        # Picked, not averaged, so that noise survives.
        down, across = (-(-side // PICKED_PIXELS) for side in images.shape[1:3])
        pixels = images[:, ::down, ::across].reshape(len(images), -1) / 255
        # A group far larger than the known share of outliers is part of the data.
        most = MAX_SHARE if known is None else 2 * known
        # Where tints vary widely the clusters follow them, so look without them too.
        tints = np.array(
            [meaning == TINT for meaning in self.sample.meanings[: statistics.shape[1]]]
        )
        views = [statistics, statistics[:, ~tints]] if tints.any() else [statistics]
        return find_groups(views, pixels, self.sample.seed, most)
