"""The questions that the files in `fixtures/release2` are asked.

Commit 55cf3d2 wrote those files, and its answers to these questions are in `answers.json`.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits, load_iris

FOLDER = Path(__file__).parent / "fixtures/release2"
BACKBONE = Path(__file__).parent / "fixtures/format2_backbone"


def digits(rows):
    """Return 8×8 digits as bytes. Every tenth is inverted."""
    images = load_digits().images[rows] / 16
    images[::10] = 1 - images[::10]
    return (255 * images).round().astype(np.uint8)


def colour_images(side):
    """Return the first six images of the stored set, resized, and their paths."""
    paths = sorted((FOLDER / "images").rglob("*.png"))[:6]
    resized = [Image.open(path).resize((side, side), Image.Resampling.BICUBIC) for path in paths]
    return np.array(resized), paths


def ask_model(model, images, **scan_input):
    codes = model.transform(images)
    return {
        "codes": codes,
        "scores": model.score_samples(images, **scan_input),
        "flags": model.predict(images, **scan_input),
        "flagged in training": np.flatnonzero(model.outlier_mask_),
        "weights": model.weights_,
        "pixels": model.inverse_transform(codes)[:, 4, 4],
        "denoised": model.denoise(images)[:, 4, 4],
        "samples": model.sample(3, random_state=0)[:, 4, 4],
    }


def ask_multiview(model):
    images = digits(slice(500, 506))
    _, labels = model.infer([images, None])
    return {
        "labels": labels,
        "codes": model.transform([images, labels]),
        "flagged in training": np.flatnonzero(model.outlier_mask_),
        "samples": model.sample(3, random_state=0)[0][:, 4, 4],
    }


def ask_repairer(repairer):
    noise = np.random.RandomState(0).uniform(0.2, 0.8, (1, 20, 20, 3))
    return {"pixels": repairer.transform(noise)[0, 9, :6], "count": repairer.n_sound_}


def ask_machine(machine):
    rows = load_iris().data[1::25]
    name = type(machine).__name__
    if name == "MultiViewKernelPCA":
        return machine.infer([rows, None])[1]
    if name == "RecurrentRKM":
        return machine.forecast(3)
    methods = "decision_function", "transform", "predict"
    return getattr(machine, next(name for name in methods if hasattr(machine, name)))(rows)
