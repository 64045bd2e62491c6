"""`Results`, which holds what one method produced, and the call that computes its metrics."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rkm.experiments.metrics.errors import absolute_error, nearest_distance, squared_error
from rkm.utils import plugins
from rkm.utils.errors import RKMError
from rkm.utils.seeds import derive_seed

Metrics = dict[str, float | None]


class Results(NamedTuple):
    """What a metric is given for one method. Images are uint8 of shape (N, H, W, C).

    Attributes
    ----------
    outputs
        The method's samples, reconstructions, codes and so on, by name.
    train
        The contaminated training images.
    test
        The clean test images.
    factors
        The test images' true factors. It is empty if the data set has none.
    seed
        The experiment's seed.
    held_out
        Whether each test image is absent from the training images.
    """

    outputs: Mapping[str, np.ndarray]
    train: np.ndarray
    test: np.ndarray
    factors: np.ndarray
    seed: int
    held_out: np.ndarray


def measure_all(
    results: Results, known: Mapping[str, float | None], params: Mapping[str, Any] | None = None
) -> Metrics:
    """Return the `known` metrics, then the built-in ones, then those in `plugins/metrics/`.

    `params` holds the keyword arguments of the user's own metrics.
    """
    own = {name: plugins.load("metrics", name) for name in plugins.names("metrics")}
    own = plugins.with_params(own, params or {}, "evaluate.metric_params")
    metrics = {**known, **_finite(_errors(results)), **_finite(_disentanglement(results))}
    for name, measure in own.items():
        measured = measure(results)
        for key in measured:
            if key in metrics or not key.isidentifier():
                raise RKMError(
                    f"plugins/metrics/{name}.py gives {key!r}, a name that is taken or is "
                    "not made of letters, digits and _. Rename that metric."
                )
        metrics |= _finite(measured)
    return metrics


def _errors(results: Results) -> Metrics:
    """Measure the errors on the held-out images, and how near samples lie to training images."""
    outputs, rows = results.outputs, results.held_out
    test = results.test[rows]
    return {
        "reconstruction_mse": squared_error(test, outputs["reconstructed"][rows]),
        "denoise_mae": absolute_error(test, outputs["denoised"][rows]),
        "projection_mae": absolute_error(test, outputs["projected"][rows]),
        "nearest_distance": nearest_distance(outputs["samples"][0], results.train),
    }


def _disentanglement(results: Results) -> dict[str, float]:
    if not results.factors.size:
        return {}
    # It is imported here so that only the sets with factors wait for scikit-learn.
    from rkm.experiments.metrics.disentanglement import dci

    return dci(results.outputs["test_codes"], results.factors, derive_seed(results.seed, "dci"))


def _finite(metrics: Mapping[str, float | None]) -> Metrics:
    """Return plain floats, with None for NaN and infinity, which JSON cannot hold."""
    return {
        key: float(value) if value is not None and math.isfinite(value) else None
        for key, value in metrics.items()
    }
