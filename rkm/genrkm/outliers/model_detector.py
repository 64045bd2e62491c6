"""Fitting a detector to a model and its training images, and applying it to any images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from rkm.corruptions.exposure import exposure_tolerance, vary_exposure
from rkm.genrkm.models.base import Model
from rkm.genrkm.models.inference import in_chunks
from rkm.genrkm.outliers.overrides import WeightOverrides
from rkm.genrkm.outliers.schemes import Sample, Scorer, Weighting, pack_scorer, unpack_scorer
from rkm.genrkm.outliers.scorers import Evidence
from rkm.genrkm.outliers.statistics import Meaning, Measures, Template, appearance, misfit
from rkm.io.checkpoint import in_order, named
from rkm.io.pixels import distinct_rows, image_hashes, to_float
from rkm.nn.losses import squared_errors
from rkm.numerics.robust import OUTLIER_WEIGHT, threshold_at_rate
from rkm.training import distributed
from rkm.utils import plugins
from rkm.utils.errors import RKMError
from rkm.utils.progress import progress

THUMBNAIL = 14  # at most, along each side


def measure_appearance(model: Model, images: Tensor, template: Template) -> Tensor:
    """The appearance measures. The model only lends its device, so these never change."""
    device = _measuring_device(model)
    template = Template(**{name: part.to(device) for name, part in template.parts().items()})

    def measure(chunk: Tensor) -> Tensor:
        return _columns(appearance(_pixels(model, chunk), template))

    return in_chunks(model, measure, images, "look")


def gather_evidence(model: Model, images: Tensor, statistics: Tensor) -> Evidence:
    size = min(THUMBNAIL, images.shape[1]), min(THUMBNAIL, images.shape[2])

    def measure(chunk: Tensor) -> Tensor:
        codes, batch = model.encode(to_float(chunk)), _pixels(model, chunk)
        reconstruction = model.decode(codes).to(batch.device)
        parts = [
            codes.to(batch.device),
            squared_errors(batch, reconstruction)[:, None],
            _columns(misfit(batch, reconstruction)),
            adaptive_avg_pool2d(batch, size).flatten(1),
        ]
        return torch.cat(parts, 1)

    table = in_chunks(model, measure, images, "score")
    count, pixels = model.architecture.n_components, images.shape[3] * size[0] * size[1]
    codes, errors, misfits, thumbnails = table.tensor_split([count, count + 1, -pixels], 1)
    narrow = (part.double().numpy() for part in (codes, errors[:, 0], statistics, misfits))
    return Evidence._make([*narrow, thumbnails.numpy()])


def meanings(template: Template) -> list[Meaning]:
    """Of each appearance and misfit measure, in order."""
    batch = template.median[None]
    return [meaning for meaning, _ in appearance(batch, template) + misfit(batch, batch)]


def _measuring_device(model: Model) -> torch.device:
    """MPS lacks pooling to a size that does not divide the image's."""
    return model.device if model.device.type == "cuda" else torch.device("cpu")


def _pixels(model: Model, chunk: Tensor) -> Tensor:
    return to_float(chunk.to(_measuring_device(model))).contiguous()


def _columns(measures: Measures) -> Tensor:
    return torch.stack([values for _, values in measures], 1)


MAX_FITTED = 6000  # more images are all scored, this many at a time, but add little to the estimate


@dataclass(frozen=True)
class Criteria:
    """How to find outliers. None leaves a choice to the scheme."""

    scheme: str = "profile"
    alpha: float | None = None
    support_fraction: float | None = None
    contamination: float | None = None  # the share of outliers, if known; it overrides alpha
    scan_scores: np.ndarray | None = None  # of the training images, as further evidence
    names: Sequence[object] | None = None  # of those, for messages; else they go by their rows
    standing: WeightOverrides | None = None

    def final(self, weights: np.ndarray) -> Tensor:
        """These weights, with copies counted once and a person's word obeyed."""
        return torch.from_numpy(
            self.standing.applied(weights) if self.standing else weights
        ).float()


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
        arrays: dict[str, Any] = {
            **named("template", self.template),
            **pack_scorer(self.scorer),
            **named(
                "cut", [np.float64(self.cut), self.scan_weight and np.float64(self.scan_weight)]
            ),
        }
        return {name: torch.as_tensor(array) for name, array in arrays.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Detector":
        numbers = (tensor.item() for tensor in in_order("cut", tensors))
        return cls(Template(*in_order("template", tensors)), unpack_scorer(tensors), *numbers)


class Detection(NamedTuple):
    detector: Detector
    scores: np.ndarray
    codes: Tensor

    @property
    def flagged(self) -> np.ndarray:
        return self.scores > self.detector.cut


class DetectorFitter:
    """Fits detectors to one set of images, keeping what does not change as the model trains.

    Copies of an image count once in the estimates. In a team, each member scores its own span.
    """

    def __init__(
        self, images: Tensor, criteria: Criteria, seed: int, hashes: np.ndarray | None = None
    ) -> None:
        self.images, self.criteria = images, criteria
        hashes = image_hashes(images) if hashes is None else hashes
        counted = np.flatnonzero(criteria.final(np.ones(len(images))) == 1)
        self.rows = counted[distinct_rows(hashes[counted])[:MAX_FITTED]]
        self.sampled = len(images) > MAX_FITTED
        self.sample = images[self.rows]
        scheme: type[Weighting] = plugins.load("schemes", criteria.scheme)
        tolerance = exposure_tolerance(self.sample) if scheme.tolerates_drift else 0.0
        # Twice, to cover the set's own drift and the variation that is added to it.
        self.template = Template.fit(self.sample, 2 * tolerance)
        self.fixed_camera, changes = tolerance > 0, None
        if self.fixed_camera:
            self.sample, changes = vary_exposure(self.sample, tolerance, seed)
        self.statistics: Tensor | None = None
        self.sample_statistics: Tensor | None = None
        support = criteria.support_fraction or scheme.support_fraction
        names = [str(criteria.names[row]) if criteria.names else f"row {row}" for row in self.rows]
        known = names, meanings(self.template), support, criteria.contamination, seed
        self.scheme = scheme(Sample(self.sample.numpy(), *known, changes))

    def fit(self, model: Model) -> Detection:
        count = len(self.images)
        own = self.images[distributed.shard(count)]
        if self.statistics is None:
            self.statistics = measure_appearance(model, own, self.template)
        if len(own) == count and not (self.sampled or self.fixed_camera):
            # One pass serves both to fit and to score.
            evidence = gather_evidence(model, own, self.statistics)
            scorer = self.scheme.fit(evidence.take(self.rows))
            scores, codes = scorer.score(evidence), torch.from_numpy(evidence.codes).float()
        else:
            scorer = distributed.broadcast(lambda: self.scheme.fit(self._sample_evidence(model)))
            scores, codes = _assess(scorer, model, own, self.statistics)
            scores = distributed.gathered(torch.from_numpy(scores), count).numpy()
            codes = distributed.gathered(codes, count)
        cut = float(scorer.cut(self.criteria.alpha or self.scheme.alpha))
        scores = self._per_image(scores, "score")
        self._require(np.isfinite(cut), "a finite cut")
        weight = None
        if self.criteria.scan_scores is not None:
            self._require(cut > 0, "a cut above 0 to join the scan, or else takes_scan = False")
            weight, scores = cut, np.maximum(scores, cut * self.criteria.scan_scores)
        if self.criteria.contamination is not None:
            cut = threshold_at_rate(scores, self.criteria.contamination, cut)
        return Detection(Detector(self.template, scorer, cut, weight), scores, codes)

    def weights(self, found: Detection) -> Tensor:
        weights = self.scheme.weigh(found.scores.copy(), found.detector.cut)
        weights = self._per_image(weights, "weight")
        self._require(weights.min() >= 0, "no negative weight")
        return self.criteria.final(weights.clip(min=OUTLIER_WEIGHT))

    def _per_image(self, values: np.ndarray, what: str) -> np.ndarray:
        values = np.asarray(values, float)
        sound = values.shape == (len(self.images),) and np.isfinite(values).all()
        self._require(sound, f"one finite {what} for each image")
        return values

    def _require(self, met: object, what: str) -> None:
        if not met:
            name = self.criteria.scheme
            raise RKMError(
                f"The scheme {name} must give {what}. Mend rkm/plugins/schemes/{name}.py."
            )

    def _sample_evidence(self, model: Model) -> Evidence:
        if self.sample_statistics is None:
            self.sample_statistics = measure_appearance(model, self.sample, self.template)
        return gather_evidence(model, self.sample, self.sample_statistics)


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
