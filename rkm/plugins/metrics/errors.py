"""Errors per pixel, and how near the samples lie to the training images."""

from rkm.metrics.outcome import Outcome
from rkm.metrics.pixels import absolute_error, nearest_distance, squared_error


def measure(outcome: Outcome) -> dict[str, float]:
    test, outputs = outcome.test, outcome.outputs
    return {
        "reconstruction_mse": squared_error(test, outputs["reconstructed"]),
        "denoise_mae": absolute_error(test, outputs["denoised"]),
        "projection_mae": absolute_error(test, outputs["projected"]),
        "nearest_distance": nearest_distance(outputs["samples"][0], outcome.train),
    }
