"""The two interfaces of outlier detection: a detector, and a weighting scheme.

A detector scores images. There are two, the model's and the scan's. The model's detector measures
`Evidence` on each image, and leaves it to a scheme to turn that into scores and weights. Users may
write schemes of their own, so `rkm.extend` exports that half of this module.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from os import PathLike
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from rkm.genrkm.models.base import Model
from rkm.genrkm.outliers.statistics import Meaning
from rkm.io.checkpoint import Tensors
from rkm.io.image_set import ImageSet
from rkm.numerics.robust import hard_weights


class Inputs(NamedTuple):
    """The images to score, and the networks through which the detectors see them."""

    model: Model  # The scan works on this model's device too.
    images: Tensor  # uint8 of shape (N, H, W, C), at the model's size
    originals: ImageSet | None = None  # the same images before they were resized, if they were
    backbone: str | PathLike[str] | None = None  # where the scan's network lies, if it has moved


class Detector(Protocol):
    """Something that has learnt what is ordinary in a set, and can score any image against that.

    All the detectors of a model score on one scale, which is its scheme's. A higher score is more
    outlying, and one threshold serves for all of them.
    """

    def score(self, inputs: Inputs) -> np.ndarray:
        """Return each image's outlier score."""

    def explain(self, inputs: Inputs, threshold: float) -> tuple[np.ndarray, list[str]]:
        """Return the scores and, in plain words, how each image differs from the ordinary ones."""

    def to_tensors(self) -> Tensors:
        """Return all that was learnt, to be saved with the model."""


class Evidence(NamedTuple):
    """What a scheme is told about some images. Each array has one row for each image.

    Attributes
    ----------
    codes
        The latent code, by projection (eq. 8). The eigenvectors of eq. 6 are these times the
        weights, which would put a flagged image at the centre and readmit it in the next round.
    errors
        The mean squared error of the reconstruction.
    appearance
        Statistics of the image's detail, brightness and colour.
    misfit
        Statistics of the residual, which is the image less its reconstruction.
    thumbnails
        The pixels from 0 to 1, averaged down to at most 14×14 and flattened.
    """

    codes: np.ndarray
    errors: np.ndarray
    appearance: np.ndarray
    misfit: np.ndarray
    thumbnails: np.ndarray

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(part[rows] for part in self))


class Scorer(Protocol):
    """What a scheme has learnt. It must be a NamedTuple of arrays or numbers, to be saved."""

    def score(self, evidence: Evidence) -> np.ndarray:
        """Return each image's score. A higher one is more outlying."""

    def cut(self, alpha: float) -> float:
        """Return the threshold: the score that a share `alpha` of ordinary images stays under."""

    def reasons(self, evidence: Evidence, meanings: list[Meaning]) -> list[str]:
        """Return, for each image and in plain words, why it would be flagged."""


@dataclass(frozen=True)
class Sample:
    """The distinct training images that a scheme is fitted to, and what is known of them.

    Attributes
    ----------
    images
        uint8 of shape (N, H, W, C), in the order of the evidence.
    names
        The paths or rows by which the user knows the images.
    meanings
        Words for each column of the evidence's `appearance`, and then of its `misfit`.
    support_fraction
        The share of the images that the scheme should take for inliers while it fits.
    contamination
        The share of outliers, if the user has given it.
    seed
        The seed for anything random that the scheme does.
    exposure_changes
        For a fixed camera, the random offset and gain that each image was given, as (N, 2).
    """

    images: np.ndarray
    names: list[str]
    meanings: list[Meaning]
    support_fraction: float
    contamination: float | None
    seed: int
    exposure_changes: np.ndarray | None = None


class Weighting(ABC):
    """The base class of weighting schemes. One instance serves all the rounds of a training.

    A subclass's own parameters are further arguments of its constructor, with defaults.

    Parameters
    ----------
    sample
        The images that `fit` is given evidence on.

    Attributes
    ----------
    alpha, support_fraction
        The values of these parameters when the user leaves them at `auto`. These are the paper's.
    takes_scan
        Whether the scan's scores may join the scheme's. Its threshold must then be above 0.
    tolerates_drift
        Whether the images of a fixed camera reach the scheme with their exposure varied at random.
    """

    alpha = 0.975
    support_fraction = 0.75
    takes_scan = True
    tolerates_drift = False

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @abstractmethod
    def fit(self, evidence: Evidence) -> Scorer:
        """Learn what is ordinary, from what the model now says about the sample."""

    def weigh(self, scores: np.ndarray, threshold: float) -> np.ndarray:
        """Return how much each image counts in training. This does not change which are flagged."""
        return hard_weights(scores, threshold)
