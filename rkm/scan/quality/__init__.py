"""The model that predicts what people would say of a photo's quality, whatever set it is in.

It is linear in the means of the default backbone's blocks and in plain measures of sharpness and
tones. All of those are taken from the backbone's view of the image, so its own size does not count.
`benchmarks/fit_quality.py` rebuilds the weights, and `NOTICE.txt` credits the photos behind them.

Caches and saved models depend on the predictions. New weights need a new `features.PREPROCESSING`.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from rkm.scan.backbone import SIDE

MODEL_FILE = Path(__file__).with_name("model.safetensors")
CAUSES = ("blur", "shake", "darkness", "glare", "noise")
UNRATED = np.full(2, np.nan)

# The rated photos hold few extreme faults, so those are learnt from synthetic ones. Between these
# two severities, the quality falls to that of a typical photo that people call poor.
SEVERITIES = 0.45, 0.85
SEVERE_QUALITY = 20


@dataclass(frozen=True)
class QualityModel:
    """The last row of each of the first three arrays is its bias."""

    opinion: np.ndarray  # (inputs + 1,): the mean opinion score, from 0 to 100
    severities: np.ndarray  # (inputs + 1, causes): 1 for a severe synthetic fault, 0 for none
    causes: np.ndarray  # (inputs + 1, causes): the logit of each cause, given that there is one
    # These describe the training photos' early features, to tell what is no photo of their kind.
    centre: np.ndarray
    scales: np.ndarray  # such that a training photo's residual has a mean square length of 1
    axes: np.ndarray  # (components, channels): the principal axes of the scaled features

    def rate(self, inputs: np.ndarray) -> np.ndarray:
        """Return one image's quality from 0 to 100, and its likeliest fault's place in CAUSES."""
        row = np.append(inputs, 1)
        opinion = np.clip(row @ self.opinion, 0, 100)
        severity = np.interp((row @ self.severities).max(), SEVERITIES, (0, 1))
        quality = opinion - severity * max(0, opinion - SEVERE_QUALITY)
        return np.array([quality, (row @ self.causes).argmax()])

    def novelty(self, textures: np.ndarray) -> float:
        """Return how far what these images have in common lies from the training photos.

        It is the squared residual of their mean, outside the principal axes. Photos of different
        scenes cancel each other out there, and the images of one instrument do not.
        """
        mean = (textures[:, : len(self.centre)].mean(0, dtype=float) - self.centre) / self.scales
        return float(np.square(mean - self.axes.T @ (self.axes @ mean)).sum())


@cache
def shipped_model() -> QualityModel:
    return QualityModel(**load_file(MODEL_FILE))


def is_large_enough(size: tuple[int, int]) -> bool:
    """Return whether an image fills the backbone's view. Enlarged, it would pass for blurred."""
    width, height = size
    return width * height >= SIDE**2 and min(size) >= SIDE / 2
