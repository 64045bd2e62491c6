"""Errors per pixel on the held-out images, and how near the samples lie to the training images."""

from rkm.experiments.metrics.errors import absolute_error, nearest_distance, squared_error
from rkm.experiments.metrics.outcome import Results


def measure(outcome: Results) -> dict[str, float | None]:
    outputs, rows = outcome.outputs, outcome.held_out
    test = outcome.test[rows]
    return {
        "reconstruction_mse": squared_error(test, outputs["reconstructed"][rows]),
        "denoise_mae": absolute_error(test, outputs["denoised"][rows]),
        "projection_mae": absolute_error(test, outputs["projected"][rows]),
        "nearest_distance": nearest_distance(outputs["samples"][0], outcome.train),
    }
