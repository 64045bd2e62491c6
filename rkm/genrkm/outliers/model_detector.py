"""The model's detector, which scores an image by its code, its residual and its appearance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from rkm.genrkm.models.base import Model
from rkm.genrkm.models.inference import in_chunks
from rkm.genrkm.outliers.base import Evidence, Inputs, Scorer, Weighting
from rkm.genrkm.outliers.schemes import pack_scorer, unpack_scorer
from rkm.genrkm.outliers.statistics import (
    Statistics,
    Template,
    appearance_statistics,
    meanings_of,
    residual_statistics,
)
from rkm.io.checkpoint import Tensors, in_order, named
from rkm.io.pixels import to_float
from rkm.nn.losses import squared_errors
from rkm.utils.progress import progress

THUMBNAIL_SIDE = 14  # A thumbnail has at most this many pixels along each side.
BLOCK = 6000  # The evidence is large, so it is held for only this many images at a time.


@dataclass(frozen=True)
class ModelDetector:
    """It measures each image against the template, and has the scheme's scorer score the result."""

    template: Template
    scorer: Scorer

    def score(self, inputs: Inputs) -> np.ndarray:
        return np.concatenate([self.scorer.score(block) for block in self._evidence(inputs)])

    def explain(self, inputs: Inputs, threshold: float) -> tuple[np.ndarray, list[str]]:
        meanings = meanings_of(self.template)
        scores, reasons = [], []
        for block in self._evidence(inputs):
            scores.append(self.scorer.score(block))
            reasons += self.scorer.reasons(block, meanings)
        return np.concatenate(scores), reasons

    def to_tensors(self) -> Tensors:
        return named("template", self.template) | pack_scorer(self.scorer)

    @classmethod
    def from_tensors(cls, tensors: Tensors, scheme: type[Weighting] | None = None) -> Self:
        return cls(Template(*in_order("template", tensors)), unpack_scorer(tensors, scheme))

    def _evidence(self, inputs: Inputs) -> Iterator[Evidence]:
        appearance = measure_appearance(inputs.model, inputs.images, self.template)
        return evidence_in_blocks(inputs.model, inputs.images, appearance)


def measure_appearance(model: Model, images: Tensor, template: Template) -> Tensor:
    """Return the appearance statistics. The model only lends its device, so they never change."""
    template = template.to(_measuring_device(model))

    def measure(chunk: Tensor) -> Tensor:
        return _as_columns(appearance_statistics(_as_batch(model, chunk), template))

    return in_chunks(model, measure, images, "measure")


def gather_evidence(model: Model, images: Tensor, appearance: Tensor) -> Evidence:
    """Pass uint8 images through the model, and join what it shows to their `appearance`."""
    _, height, width, channels = images.shape
    thumbnail_size = min(THUMBNAIL_SIDE, height), min(THUMBNAIL_SIDE, width)

    def measure(chunk: Tensor) -> Tensor:
        codes = model.encode(to_float(chunk))
        batch = _as_batch(model, chunk)
        reconstruction = model.decode(codes).to(batch.device)
        columns = [
            codes.to(batch.device),
            squared_errors(batch, reconstruction)[:, None],
            _as_columns(residual_statistics(batch, reconstruction)),
            adaptive_avg_pool2d(batch, thumbnail_size).flatten(1),
        ]
        return torch.cat(columns, 1)

    table = in_chunks(model, measure, images, "score")
    n_components = model.architecture.n_components
    n_pixels = channels * thumbnail_size[0] * thumbnail_size[1]
    borders = [n_components, n_components + 1, -n_pixels]
    codes, errors, residuals, thumbnails = table.tensor_split(borders, 1)
    return Evidence(
        codes=codes.double().numpy(),
        errors=errors[:, 0].double().numpy(),
        appearance=appearance.double().numpy(),
        misfit=residuals.double().numpy(),
        thumbnails=thumbnails.numpy(),  # These are most of the memory, so they stay in float32.
    )


def evidence_in_blocks(model: Model, images: Tensor, appearance: Tensor) -> Iterator[Evidence]:
    """Yield what `gather_evidence` returns, for one block of the images after another."""
    with progress("score", len(images), "image", delay=2, leave=False) as bar:
        for start in range(0, len(images), BLOCK):
            rows = slice(start, start + BLOCK)
            evidence = gather_evidence(model, images[rows], appearance[rows])
            yield evidence
            bar.update(len(evidence.codes))


def _measuring_device(model: Model) -> torch.device:
    """Avoid Apple's MPS, which cannot pool to a size that does not divide the image's."""
    return model.device if model.device.type == "cuda" else torch.device("cpu")


def _as_batch(model: Model, chunk: Tensor) -> Tensor:
    return to_float(chunk.to(_measuring_device(model))).contiguous()


def _as_columns(statistics: Statistics) -> Tensor:
    return torch.stack([values for _, values in statistics], 1)
