"""Images that a person has rejected: left out of a fit, and scored afterwards like new images."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rkm.models.inference import encode
from rkm.reweighting.detector import Detector
from rkm.training.trained import Trained


def remaining_contamination(contamination: float | None, rejected: np.ndarray) -> float | None:
    """Return the share of outliers among the other images, given the share in the whole set.

    The rejected images count as outliers that have been found.
    """
    if contamination is None or not rejected.any():
        return contamination
    outliers = contamination * len(rejected) - np.count_nonzero(rejected)
    return float(max(outliers, 0) / np.count_nonzero(~rejected))


def with_rejected(
    trained: Trained, images: Tensor, rejected: np.ndarray, scan_scores: np.ndarray | None
) -> Trained:
    """Give each rejected image its code, its score and the weight 0, at its place in the set.

    `trained` was fitted on the other images. `scan_scores` are those of the rejected ones.
    """
    assert trained.detector is not None
    assert trained.scores is not None
    mask = torch.from_numpy(rejected)
    left_out = images[mask]
    scores = Detector.from_tensors(trained.detector).score(trained.model, left_out, scan_scores)
    return replace(
        trained,
        codes=_merge(trained.codes, encode(trained.model, left_out), mask),
        weights=_merge(trained.weights, torch.zeros(len(left_out)), mask),
        scores=_merge(trained.scores, torch.from_numpy(scores), mask),
    )


def _merge(unmasked: Tensor, masked: Tensor, mask: Tensor) -> Tensor:
    merged = unmasked.new_empty((len(mask), *unmasked.shape[1:]))
    merged[~mask] = unmasked
    merged[mask] = masked.to(merged)
    return merged
