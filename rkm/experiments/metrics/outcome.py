"""What the metrics in `rkm/plugins/metrics/` are given, and the call that runs them all."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rkm.utils import plugins
from rkm.utils.errors import RKMError


class Results(NamedTuple):
    """One method's run. Images are uint8 (N, H, W, C)."""

    outputs: Mapping[str, np.ndarray]  # its samples, reconstructions, codes and so on
    train: np.ndarray  # the dirty training images
    test: np.ndarray
    factors: np.ndarray  # of the test images; empty for a set without
    seed: int
    held_out: np.ndarray  # whether each test image is absent from the training images


def measure_all(outcome: Results, known: Mapping[str, float | None]) -> dict[str, float | None]:
    """The `known` metrics, followed by those of each file."""
    metrics = dict(known)
    for name in plugins.names("metrics"):
        for key, value in plugins.load("metrics", name)(outcome).items():
            if key in metrics or not key.isidentifier():
                raise RKMError(
                    f"rkm/plugins/metrics/{name}.py gives {key!r}, a name that is taken or is "
                    "not made of letters, digits and _. Rename that metric."
                )
            metrics[key] = float(value) if value is not None and math.isfinite(value) else None
    return metrics
