"""Errors per pixel. Images come on the scale 0–255; errors are on the scale 0–1."""

import numpy as np


def median_image(images: np.ndarray) -> np.ndarray:
    """The best constant answer by absolute error: a denoiser that loses to it has not helped."""
    return np.median(images, axis=0)


def pixel_errors(
    clean: np.ndarray, reconstructed: np.ndarray, denoised: np.ndarray
) -> dict[str, float]:
    truth = clean.astype(np.float32)
    return {
        "reconstruction_mse": float(np.square(truth - reconstructed).mean(dtype=float)) / 255**2,
        "denoise_mae": float(np.abs(truth - denoised).mean(dtype=float)) / 255,
    }
