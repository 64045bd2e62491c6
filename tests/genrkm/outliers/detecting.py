"""Fitting the detectors to a small model that has barely been trained, and asking them."""

import torch

from rkm.genrkm.models.building import build_for
from rkm.genrkm.outliers.base import Inputs
from rkm.genrkm.outliers.fitting import Criteria, DetectorFitter
from rkm.genrkm.trained import train
from rkm.training.loop import Schedule


def detect(images, criteria=None):
    """Return the model and the detection, for a uint8 array of shape (N, H, W, C)."""
    images = torch.from_numpy(images)
    untrained = build_for(images, "gen_rkm", [8, 8], 10, 0)
    model = train(untrained, images, Schedule(2, 2e-3, 50, 0)).model
    return model, DetectorFitter(images, criteria or Criteria(), 0).fit(model)


def score(detectors, model, images):
    return detectors.score(Inputs(model, torch.as_tensor(images)))


def explain(detectors, model, images):
    return detectors.explain(Inputs(model, torch.as_tensor(images)), detectors.threshold)
