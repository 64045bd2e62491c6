"""The check `low_quality`: photos that people would call poor, whatever their set is like.

`rkm.scan.quality` rates each photo as its features are extracted. The set only decides whether the
check applies at all, since that model knows nothing but everyday photographs.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rkm.scan.backbone import SIDE
from rkm.scan.checks.base import CheckResult, NotApplicable, Results
from rkm.scan.quality import CAUSES, shipped_model
from rkm.scan.scanned_set import ScannedSet
from rkm.utils.progress import plural

REASONS = np.array(CAUSES, object)
FULL_REASON = "low quality, likely from {}"
UNRATED = "too small for its quality to be rated"


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen on two thirds of LIVE in the Wild, and on other kinds of images."""

    # A good photo has this quality, and scores 0.
    typical: float = 70
    # A photo below this quality is flagged. A higher one flags more of the middling photos.
    threshold: float = 45
    # The novelty of a set is measured on up to this many images.
    max_images: int = 3000
    # The check abstains from a set of more novelty. That of photographs of several scenes was 0.7
    # at most, and that of retinas, tissue, tiles and pages 1.8 or more.
    max_novelty: float = 1.0
    # Fewer images than this may well be one burst, which keeps all the novelty of its scene.
    few_images: int = 20
    max_novelty_of_few: float = 3.0


SETTINGS = Settings()


@dataclass(frozen=True)
class LowQuality:
    """This check learns nothing. Fitting it only tells whether the set is one of photographs."""

    MIN_IMAGES: ClassVar[int] = 1

    @classmethod
    def fit(cls, scanned: ScannedSet) -> Self:
        if not scanned.backbone.is_default:
            raise NotApplicable("it knows only the features of the default backbone")
        features = scanned.distinct_features()
        rated = np.flatnonzero(~np.isnan(features.ratings[:, 0]))[: SETTINGS.max_images]
        if not len(rated):
            raise NotApplicable(f"it rates only images of {SIDE}×{SIDE} pixels or more")
        are_few = len(rated) < SETTINGS.few_images
        limit = SETTINGS.max_novelty_of_few if are_few else SETTINGS.max_novelty
        if shipped_model().novelty(features.textures[rated]) > limit:
            raise NotApplicable("these images are unlike the everyday photographs that it knows")
        return cls()

    def score(self, scanned: ScannedSet, others: Results) -> CheckResult:
        quality, causes = scanned.features.ratings.astype(float).T
        is_rated = ~np.isnan(quality)
        scores = (SETTINGS.typical - quality) / (SETTINGS.typical - SETTINGS.threshold)
        reasons = np.where(is_rated, REASONS[np.nan_to_num(causes).astype(int)], UNRATED)
        qualities = quality.round(1).astype(object)
        qualities[~is_rated] = None
        unrated = plural(int((~is_rated).sum()), "image")
        return CheckResult(
            np.nan_to_num(scores),
            reasons,
            full_reason=lambda row: FULL_REASON.format(reasons[row]) if is_rated[row] else UNRATED,
            note="" if is_rated.all() else f"it left {unrated} under {SIDE}×{SIDE} pixels unrated",
            measures={"quality": qualities},
        )
