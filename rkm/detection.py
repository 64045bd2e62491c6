"""Fitting a detector to a model and its training images, and applying it to any images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from rkm.groups import MAX_SHARE, Groups, find_groups
from rkm.inference import in_chunks
from rkm.mcd import fast_mcd, multistart_mcd
from rkm.models.base import Model
from rkm.models.losses import squared_errors
from rkm.pixels import distinct_rows, to_float
from rkm.profile import Meaning, Template, appearance, misfit
from rkm.scorers import CodeScorer, Evidence, ProfileScorer

MAX_FITTED = 6000  # more images are all scored, but add little to the estimate
THUMBNAIL, PICKED_PIXELS = 14, 32  # at most, along each side

# Each scheme's own alpha and support_fraction. The last two have the paper's.
SCHEMES = {"profile": (0.99, 0.85), "multistart": (0.975, 0.75), "paper": (0.975, 0.75)}


@dataclass(frozen=True)
class Criteria:
    """How to find outliers. None leaves a choice to the scheme."""

    scheme: str = "profile"
    alpha: float | None = None
    support_fraction: float | None = None
    rate: float | None = None  # the share of outliers, if known; it overrides alpha


@dataclass(frozen=True)
class Detector:
    template: Template
    scorer: CodeScorer | ProfileScorer
    cut: float  # an image is flagged if its score is above this

    def score(self, model: Model, images: Tensor) -> np.ndarray:
        return self.scorer.score(gather_evidence(model, images, self.template)[0])

    def reasons(self, model: Model, images: Tensor) -> list[str]:
        """In plain words, how each image differs most from the ordinary ones."""
        if not len(images):
            return []
        return self.scorer.reasons(*gather_evidence(model, images, self.template))

    def to_tensors(self) -> dict[str, Tensor]:
        arrays = self.template._asdict() | self.scorer._asdict() | {"cut": np.float64(self.cut)}
        return {name: torch.as_tensor(array) for name, array in arrays.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Detector":
        kind = CodeScorer if "whitener" in tensors else ProfileScorer
        scorer = kind(*(tensors[name].numpy() for name in kind._fields))
        template = Template(*(tensors[name] for name in Template._fields))
        return cls(template, scorer, tensors["cut"].item())


class DetectorFitter:
    """Fits detectors to one set of images, keeping what does not change as the model trains.

    Copies of an image count once in the estimates.
    """

    def __init__(self, images: Tensor, criteria: Criteria, seed: int) -> None:
        self.images, self.criteria, self.seed = images, criteria, seed
        self.rows = distinct_rows(images)[:MAX_FITTED]
        self.template = Template.fit(images[self.rows].cpu())
        self.groups: Groups | None = None

    def fit(self, model: Model) -> tuple[Detector, np.ndarray]:
        """The detector and each image's score."""
        criteria = self.criteria
        alpha, support = SCHEMES[criteria.scheme]
        evidence, _ = gather_evidence(model, self.images, self.template)
        scorer = self._fit_scorer(evidence.take(self.rows), criteria.support_fraction or support)
        scores = scorer.score(evidence)
        cut = scorer.cut(criteria.alpha or alpha)
        if criteria.rate is not None:
            cut = _cut_at_rate(scores, criteria.rate, cut)
        return Detector(self.template, scorer, cut), scores

    def _fit_scorer(self, evidence: Evidence, support: float) -> CodeScorer | ProfileScorer:
        if self.criteria.scheme == "paper":
            return CodeScorer(*fast_mcd(evidence.codes, support, self.seed))
        if self.criteria.scheme == "multistart":
            return CodeScorer(*multistart_mcd(evidence.codes, support, evidence.errors))
        if self.groups is None:
            # Picked, not averaged, so that noise survives.
            down, across = (-(-side // PICKED_PIXELS) for side in self.images.shape[1:3])
            pixels = self.images[:, ::down, ::across][self.rows].flatten(1).cpu().numpy() / 255
            # A group far larger than the known share of outliers is part of the data.
            most = MAX_SHARE if self.criteria.rate is None else 2 * self.criteria.rate
            self.groups = find_groups(evidence.appearance, pixels, self.seed, most)
        return ProfileScorer.fit(evidence, self.groups, support, self.seed)


def gather_evidence(
    model: Model, images: Tensor, template: Template
) -> tuple[Evidence, list[Meaning]]:
    """The evidence, and the meaning of each of its appearance and misfit measures."""
    meanings: list[Meaning] = []
    widths: list[int] = []
    size = min(THUMBNAIL, images.shape[1]), min(THUMBNAIL, images.shape[2])

    def measure(chunk: Tensor) -> Tensor:
        codes = model.encode(to_float(chunk))
        batch, reconstruction = to_float(chunk.cpu()).contiguous(), model.decode(codes).cpu()
        looks, misfits = appearance(batch, template), misfit(batch, reconstruction)
        parts = [
            codes.cpu(),
            squared_errors(batch, reconstruction)[:, None],
            *(torch.stack([values for _, values in group], 1) for group in (looks, misfits)),
            adaptive_avg_pool2d(batch, size).flatten(1),
        ]
        meanings[:] = [meaning for meaning, _ in looks + misfits]
        widths[:] = [part.shape[1] for part in parts]
        return torch.cat(parts, 1)

    *narrow, thumbnails = in_chunks(model, measure, images, "score").split(widths, 1)
    codes, errors, looks, misfits = (part.double().numpy() for part in narrow)
    return Evidence(codes, errors[:, 0], looks, misfits, thumbnails.numpy()), meanings


def _cut_at_rate(scores: np.ndarray, rate: float, own_cut: float) -> float:
    """Halfway between the last flagged score and the next, so that rounding moves no flag."""
    ranked = np.sort(scores)[::-1]
    if not (count := round(rate * len(scores))):
        return max(own_cut, ranked[0] + 0.01 * abs(ranked[0]))
    return float(ranked[count - 1 : count + 1].mean())
