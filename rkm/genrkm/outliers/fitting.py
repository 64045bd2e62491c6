"""Fitting the detectors to the training images, and weighing those, in each round of training."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rkm.corruptions.exposure import exposure_tolerance, vary_exposure
from rkm.genrkm.models.base import Model
from rkm.genrkm.models.inference import encode
from rkm.genrkm.outliers.base import Evidence, Sample, Scorer, Weighting
from rkm.genrkm.outliers.detectors import Detectors
from rkm.genrkm.outliers.model_detector import (
    ModelDetector,
    evidence_in_blocks,
    gather_evidence,
    measure_appearance,
)
from rkm.genrkm.outliers.overrides import WeightOverrides
from rkm.genrkm.outliers.profile import ProfileScheme, profile_threshold
from rkm.genrkm.outliers.scan_detector import TrainingScan
from rkm.genrkm.outliers.schemes import pack_scorer, scheme_class
from rkm.genrkm.outliers.statistics import Template, meanings_of
from rkm.io.pixels import distinct_rows, image_hashes
from rkm.numerics.robust import OUTLIER_WEIGHT, hard_weights, threshold_at_rate
from rkm.training import job
from rkm.utils import plugins
from rkm.utils.errors import RKMError

MAX_FITTED = 6000  # Further images are all scored, but would add little to a scheme's estimates.


@dataclass(frozen=True)
class Criteria:
    """How to find the outliers among the training images, and what is known of them already."""

    scheme: str | type[Weighting] = "profile"
    alpha: float | None = None  # None leaves this and the next to the scheme.
    support_fraction: float | None = None
    contamination: float | None = None  # The share of outliers, if known, overrides `alpha`.
    scheme_params: Mapping[str, Any] | None = None
    scan: TrainingScan | None = None
    names: Sequence[object] | None = None  # Without these, messages name images by their rows.
    overrides: WeightOverrides | None = None

    def __post_init__(self) -> None:
        self.scheme_constructor()  # A wrong name or parameter should cost no training.

    @property
    def scheme_name(self) -> str:
        return self.scheme if isinstance(self.scheme, str) else self.scheme.__name__

    def scheme_constructor(self) -> Callable[[Sample], Weighting]:
        """Return the scheme's class with its parameters bound."""
        scheme = scheme_class(self.scheme)
        name = f"the scheme {self.scheme_name}"
        return plugins.with_params({name: scheme}, self.scheme_params or {}, "scheme_params")[name]

    def final_weights(self, weights: np.ndarray) -> Tensor:
        """Return these weights with review decisions applied and duplicates removed."""
        if self.overrides:
            weights = self.overrides.applied(weights)
        return torch.from_numpy(weights).float()


class Detection(NamedTuple):
    """The detectors of one round, and what they make of each training image."""

    detectors: Detectors
    scores: np.ndarray
    codes: Tensor
    weights: Tensor

    @property
    def flagged(self) -> np.ndarray:
        return self.scores > self.detectors.threshold


class DetectorFitter:
    """Fits the detectors to one set of uint8 images, as often as the model changes.

    `hashes` are the images' `image_hashes`, if they are at hand.

    Attributes
    ----------
    rows
        The images that the scheme is fitted to. Duplicates count once.
    sampled
        Whether the set is so large that those are only a sample of it.
    """

    def __init__(
        self, images: Tensor, criteria: Criteria, seed: int, hashes: np.ndarray | None = None
    ) -> None:
        self.images, self.criteria = images, criteria
        if hashes is None:
            hashes = image_hashes(images)
        counted = np.flatnonzero(criteria.final_weights(np.ones(len(images))) == 1)
        self.rows = counted[distinct_rows(hashes[counted])[:MAX_FITTED]]
        self.sampled = len(images) > MAX_FITTED
        # On photographs the default scheme adds nothing to the scan. A user's own scheme might.
        is_default = scheme_class(criteria.scheme) is ProfileScheme
        self._model_fitter = None
        if not (is_default and criteria.scan and criteria.scan.of_photographs):
            self._model_fitter = _ModelFitter(images, self.rows, criteria, seed)

    def fit(self, model: Model) -> Detection:
        """Score and weigh all the images, by the model as it is now."""
        criteria, scan, fitter = self.criteria, self.criteria.scan, self._model_fitter
        if fitter:
            model_detector, scores, codes = fitter.fit(model)
            threshold = float(model_detector.scorer.cut(criteria.alpha or fitter.scheme.alpha))
            scores = self._checked_per_image(scores, "score")
            self._require(np.isfinite(threshold), "a finite cut")
        else:
            model_detector, scores = None, np.full(len(self.images), -np.inf)
            threshold = profile_threshold(criteria.alpha or ProfileScheme.alpha)
            parts = job.map_parts(lambda rows: encode(model, self.images[rows]), len(self.images))
            codes = torch.cat(parts)

        scan_detector = None
        if scan:
            self._require(threshold > 0, "a cut above 0 to join the scan, or takes_scan = False")
            # The scan's own threshold is 1, so this factor brings it to the scheme's scale.
            scan_detector = replace(scan.detector, scale=threshold)
            scores = np.maximum(scores, threshold * scan.scores)
        if criteria.contamination is not None:
            threshold = threshold_at_rate(scores, criteria.contamination, threshold)
        detectors = Detectors(threshold, model_detector, scan_detector)
        return Detection(detectors, scores, codes, self._weights(scores, threshold))

    def _weights(self, scores: np.ndarray, threshold: float) -> Tensor:
        weigh = self._model_fitter.scheme.weigh if self._model_fitter else hard_weights
        weights = self._checked_per_image(weigh(scores.copy(), threshold), "weight")
        self._require(weights.min() >= 0, "no negative weight")
        return self.criteria.final_weights(weights.clip(min=OUTLIER_WEIGHT))

    def _checked_per_image(self, values: np.ndarray, what: str) -> np.ndarray:
        values = np.asarray(values, float)
        is_valid = values.shape == (len(self.images),) and np.isfinite(values).all()
        self._require(is_valid, f"one finite {what} for each image")
        return values

    def _require(self, is_met: object, what: str) -> None:
        if not is_met:
            name = self.criteria.scheme_name
            raise RKMError(f"The scheme {name} must give {what}. Correct its code.")


class _ModelFitter:
    """Fits the model's detector, and keeps between rounds what does not depend on the model."""

    def __init__(self, images: Tensor, rows: np.ndarray, criteria: Criteria, seed: int) -> None:
        self.images, self.rows = images, rows
        scheme = scheme_class(criteria.scheme)
        self.sample = images[rows]
        tolerance = exposure_tolerance(self.sample) if scheme.tolerates_drift else 0.0
        # The template must cover both the set's own drift and the variation that is added below.
        self.template = Template.fit(self.sample, 2 * tolerance)
        exposure_changes = None
        if tolerance > 0:
            self.sample, exposure_changes = vary_exposure(self.sample, tolerance, seed)
        sample = Sample(
            images=self.sample.numpy(),
            names=[str(criteria.names[row]) if criteria.names else f"row {row}" for row in rows],
            meanings=meanings_of(self.template),
            support_fraction=criteria.support_fraction or scheme.support_fraction,
            contamination=criteria.contamination,
            seed=seed,
            exposure_changes=exposure_changes,
        )
        self.scheme = criteria.scheme_constructor()(sample)
        self.sample_is_altered = exposure_changes is not None
        self.appearance: Tensor | None = None
        self.sample_appearance: Tensor | None = None

    def fit(self, model: Model) -> tuple[ModelDetector, np.ndarray, Tensor]:
        """Return the detector, and all the images' scores and codes."""
        if len(self.images) > MAX_FITTED or self.sample_is_altered:
            scorer, scores, codes = self._fit_then_score(model)
        else:
            scorer, scores, codes = self._fit_and_score_in_one_pass(model)
        return ModelDetector(self.template, scorer), scores, torch.from_numpy(codes).float()

    def _fit_and_score_in_one_pass(self, model: Model) -> tuple[Scorer, np.ndarray, np.ndarray]:
        """Gather the evidence on all the images, of which the sample's is then a part."""

        def gather(rows: slice) -> Evidence:
            return gather_evidence(model, self.images[rows], self._appearance_of(model, rows))

        parts = job.map_parts(gather, len(self.images))
        evidence = Evidence._make(map(np.concatenate, zip(*parts, strict=True)))
        scorer = job.run_once(lambda: self._fit_scheme(evidence.take(self.rows)))
        return scorer, job.run_once(lambda: scorer.score(evidence)), evidence.codes

    def _fit_then_score(self, model: Model) -> tuple[Scorer, np.ndarray, np.ndarray]:
        """Fit to the sample alone, and then score all the images in blocks."""

        def fit() -> Scorer:
            if self.sample_appearance is None:
                self.sample_appearance = measure_appearance(model, self.sample, self.template)
            return self._fit_scheme(gather_evidence(model, self.sample, self.sample_appearance))

        def score(rows: slice) -> list[tuple[np.ndarray, np.ndarray]]:
            blocks = evidence_in_blocks(model, self.images[rows], self._appearance_of(model, rows))
            return [(scorer.score(block), block.codes.astype(np.float32)) for block in blocks]

        scorer = job.run_once(fit)
        blocks = [block for part in job.map_parts(score, len(self.images)) for block in part]
        scores, codes = zip(*blocks, strict=True)
        return scorer, np.concatenate(scores), np.concatenate(codes)

    def _fit_scheme(self, evidence: Evidence) -> Scorer:
        scorer = self.scheme.fit(evidence)
        pack_scorer(scorer)  # A scorer that cannot be saved should fail now, not after training.
        return scorer

    def _appearance_of(self, model: Model, rows: slice) -> Tensor:
        """Measure these rows once. `job.map_parts` gives a process the same rows at every call."""
        if self.appearance is None:
            self.appearance = measure_appearance(model, self.images[rows], self.template)
        return self.appearance
