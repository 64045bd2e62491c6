"""A model's fitted detectors, joined so that each image has one score and one reason."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rkm.genrkm.models.base import Model
from rkm.genrkm.outliers.base import Detector, Inputs, Weighting
from rkm.genrkm.outliers.model_detector import ModelDetector
from rkm.genrkm.outliers.scan_detector import ScanDetector, TrainingScan
from rkm.io.checkpoint import Tensors
from rkm.numerics.robust import hard_weights


@dataclass(frozen=True)
class Detectors:
    """An image is flagged if either detector scores it above the threshold.

    The model's detector is None on photographs, and the scan's is None if no scan was made.
    """

    threshold: float
    model: ModelDetector | None
    scan: ScanDetector | None

    @property
    def in_use(self) -> list[Detector]:
        return [detector for detector in (self.model, self.scan) if detector is not None]

    def score(self, inputs: Inputs) -> np.ndarray:
        """Return the highest score that any detector gives each image."""
        return np.max([detector.score(inputs) for detector in self.in_use], axis=0)

    def explain(self, inputs: Inputs, threshold: float) -> list[str]:
        """Return each image's reason, from the detector that finds it most outlying.

        The scan's words are the plainer ones, so they also stand wherever both flag an image.
        """
        first, *others = self.in_use
        scores, reasons = first.explain(inputs, threshold)
        for detector in others:
            other_scores, other_reasons = detector.explain(inputs, threshold)
            is_decisive = other_scores > np.minimum(scores, threshold)
            reasons = np.where(is_decisive, other_reasons, reasons).tolist()
            scores = np.maximum(scores, other_scores)
        return reasons

    def start_weights(self, model: Model, images: Tensor, scan: TrainingScan | None) -> np.ndarray:
        """Return the weights with which training goes on, on the same images or on new ones.

        `scan` is that of these images. It takes the place of the scan that was fitted earlier.
        """
        scores = np.full(len(images), -np.inf)
        if self.model:
            scores = self.model.score(Inputs(model, images))
        if self.scan and scan:
            scores = np.maximum(scores, self.scan.scale * scan.scores)
        return hard_weights(scores, self.threshold)

    def to_tensors(self) -> tuple[Tensors, Tensors | None]:
        """Return the groups `detector` and `scan` of a model file."""
        detector = self.model.to_tensors() if self.model else {}
        detector["cut"] = torch.tensor(self.threshold, dtype=torch.float64)
        if self.scan is None:
            return detector, None
        detector["scan_weight"] = torch.tensor(self.scan.scale, dtype=torch.float64)
        return detector, self.scan.to_tensors()

    @classmethod
    def from_tensors(
        cls, detector: Tensors, scan: Tensors | None, scheme: type[Weighting] | None = None
    ) -> Self:
        """Undo `to_tensors`. `scheme` is the user's own class, if the model was fitted with one."""
        has_model_detector = bool(detector.keys() - {"cut", "scan_weight"})
        return cls(
            threshold=detector["cut"].item(),
            model=ModelDetector.from_tensors(detector, scheme) if has_model_detector else None,
            scan=ScanDetector.from_tensors(scan, detector["scan_weight"].item()) if scan else None,
        )
