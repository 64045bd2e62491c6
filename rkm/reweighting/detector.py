"""Fitting a detector to a model and its training images, and applying it to any images."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from rkm.detection.groups import MAX_SHARE, Groups, find_groups
from rkm.detection.image_statistics import TINT, Template
from rkm.detection.scorers import CodeScorer, Evidence, ProfileScorer
from rkm.images.pixels import distinct_rows, image_hashes
from rkm.models.base import Model
from rkm.numerics.mcd import fast_mcd, multistart_mcd
from rkm.numerics.robust import cut_at_rate
from rkm.reweighting.evidence import gather_evidence, meanings, measure_appearance
from rkm.runtime import distributed
from rkm.runtime.progress import progress
from rkm.runtime.saved_names import in_order, named

MAX_FITTED = 6000  # more images are all scored, this many at a time, but add little to the estimate
PICKED_PIXELS = 32  # at most, along each side

Scorer = CodeScorer | ProfileScorer

# Each scheme's own alpha and support_fraction. The last two have the paper's.
SCHEMES = {"profile": (0.99, 0.85), "multistart": (0.975, 0.75), "paper": (0.975, 0.75)}


@dataclass(frozen=True)
class Criteria:
    """How to find outliers. None leaves a choice to the scheme."""

    scheme: str = "profile"
    alpha: float | None = None
    support_fraction: float | None = None
    contamination: float | None = None  # the share of outliers, if known; it overrides alpha
    scan_scores: np.ndarray | None = None  # of the training images, as further evidence


@dataclass(frozen=True)
class Detector:
    template: Template
    scorer: Scorer
    cut: float  # an image is flagged if its score is above this
    scan_weight: float | None = None  # what brings the scan's cut to the scorer's own

    def score(self, model: Model, images: Tensor, scanned: np.ndarray | None = None) -> np.ndarray:
        """The worse of the model's evidence and, if given, the scan's scores."""
        statistics = measure_appearance(model, images, self.template)
        scores = _assess(self.scorer, model, images, statistics)[0]
        if scanned is None or self.scan_weight is None:
            return scores
        return np.maximum(scores, self.scan_weight * scanned)

    def reasons(self, model: Model, images: Tensor) -> list[str]:
        """In plain words, how each image differs most from the ordinary ones."""
        reasons, phrases = [], meanings(self.template)
        for block in images.split(MAX_FITTED):
            statistics = measure_appearance(model, block, self.template)
            reasons += self.scorer.reasons(gather_evidence(model, block, statistics), phrases)
        return reasons

    def to_tensors(self) -> dict[str, Tensor]:
        record = "code_scorer" if isinstance(self.scorer, CodeScorer) else "profile_scorer"
        arrays: dict[str, Any] = {
            **named("template", self.template),
            **named(record, self.scorer),
            **named(
                "cut", [np.float64(self.cut), self.scan_weight and np.float64(self.scan_weight)]
            ),
        }
        return {name: torch.as_tensor(array) for name, array in arrays.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Detector":
        ellipsoid = in_order("code_scorer", tensors)
        parts = (part.numpy() for part in ellipsoid or in_order("profile_scorer", tensors))
        scorer = CodeScorer(*parts) if ellipsoid else ProfileScorer(*parts)
        numbers = (tensor.item() for tensor in in_order("cut", tensors))
        return cls(Template(*in_order("template", tensors)), scorer, *numbers)


class Findings(NamedTuple):
    detector: Detector
    scores: np.ndarray
    codes: Tensor


class DetectorFitter:
    """Fits detectors to one set of images, keeping what does not change as the model trains.

    Copies of an image count once in the estimates. In a team, each member scores its own span.
    """

    def __init__(
        self, images: Tensor, criteria: Criteria, seed: int, hashes: np.ndarray | None = None
    ) -> None:
        self.images, self.criteria, self.seed = images, criteria, seed
        hashes = image_hashes(images) if hashes is None else hashes
        self.rows = distinct_rows(hashes)[:MAX_FITTED].copy()
        self.sampled = len(images) > MAX_FITTED
        self.sample = images[self.rows]
        self.template = Template.fit(self.sample)
        self.statistics: Tensor | None = None
        self.sample_statistics: Tensor | None = None
        self.groups: Groups | None = None

    def fit(self, model: Model) -> Findings:
        count = len(self.images)
        own = self.images[distributed.span(count)]
        if self.statistics is None:
            self.statistics = measure_appearance(model, own, self.template)
        if len(own) == count and not self.sampled:  # one pass serves both to fit and to score
            evidence = gather_evidence(model, own, self.statistics)
            scorer = self._fit_scorer(evidence.take(self.rows))
            scores, codes = scorer.score(evidence), torch.from_numpy(evidence.codes).float()
        else:
            scorer = distributed.from_first(lambda: self._fit_scorer(self._sample_evidence(model)))
            scores, codes = _assess(scorer, model, own, self.statistics)
            scores = distributed.gathered(torch.from_numpy(scores), count).numpy()
            codes = distributed.gathered(codes, count)
        cut = scorer.cut(self.criteria.alpha or SCHEMES[self.criteria.scheme][0])
        weight = None
        if self.criteria.scan_scores is not None:
            weight, scores = cut, np.maximum(scores, cut * self.criteria.scan_scores)
        if self.criteria.contamination is not None:
            cut = cut_at_rate(scores, self.criteria.contamination, cut)
        return Findings(Detector(self.template, scorer, cut, weight), scores, codes)

    def _sample_evidence(self, model: Model) -> Evidence:
        if self.sample_statistics is None:
            self.sample_statistics = measure_appearance(model, self.sample, self.template)
        return gather_evidence(model, self.sample, self.sample_statistics)

    def _fit_scorer(self, evidence: Evidence) -> Scorer:
        support = self.criteria.support_fraction or SCHEMES[self.criteria.scheme][1]
        if self.criteria.scheme == "paper":
            return CodeScorer(*fast_mcd(evidence.codes, support, self.seed))
        if self.criteria.scheme == "multistart":
            return CodeScorer(*multistart_mcd(evidence.codes, support, evidence.errors))
        # On matrices this small, threads only wait for each other.
        with threadpool_limits(1, "blas"):
            self.groups = self.groups or self._find_groups(evidence.appearance)
            return ProfileScorer.fit(evidence, self.groups, support, self.seed)

    def _find_groups(self, statistics: np.ndarray) -> Groups:
        # Picked, not averaged, so that noise survives.
        down, across = (-(-side // PICKED_PIXELS) for side in self.images.shape[1:3])
        pixels = self.sample[:, ::down, ::across].flatten(1).numpy() / 255
        # A group far larger than the known share of outliers is part of the data.
        most = MAX_SHARE if self.criteria.contamination is None else 2 * self.criteria.contamination
        # Where tints vary widely the clusters follow them, so look without them too.
        tints = np.array(
            [meaning == TINT for meaning in meanings(self.template)][: statistics.shape[1]]
        )
        views = [statistics, statistics[:, ~tints]] if tints.any() else [statistics]
        return find_groups(views, pixels, self.seed, most)


def _assess(
    scorer: Scorer, model: Model, images: Tensor, statistics: Tensor
) -> tuple[np.ndarray, Tensor]:
    """Scores and codes. The evidence, which is far larger, is held for one block at a time."""
    scores, codes = np.empty(len(images)), torch.empty(len(images), model.architecture.n_components)
    with progress("score", len(images), "image", delay=2, leave=False) as bar:
        for start in range(0, len(images), MAX_FITTED):
            rows = slice(start, start + MAX_FITTED)
            evidence = gather_evidence(model, images[rows], statistics[rows])
            scores[rows], codes[rows] = scorer.score(evidence), torch.from_numpy(evidence.codes)
            bar.update(len(evidence.codes))
    return scores, codes
