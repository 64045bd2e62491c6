"""What each stored model of commit 1048561 is asked. That commit gave the recorded answers."""

import numpy as np
from sklearn.datasets import load_digits
from torch import nn

TINTS = np.array([1, 0.5, 0.25, 0.8])


def images(colours, rows):
    """Digits in tints that vary. Every tenth is inverted."""
    grey = load_digits().images[rows, :, :, None] / 16
    grey[::10] = 1 - grey[::10]
    tints = TINTS[:colours] * (1 - 0.1 * (np.arange(len(grey)) % 3))[:, None, None, None]
    return (255 * grey * tints).round().astype(np.uint8)


def own_networks():
    return {
        "encoder": nn.Sequential(nn.Flatten(), nn.Linear(64, 12), nn.Tanh()),
        "decoder": nn.Sequential(nn.Linear(12, 64), nn.Sigmoid(), nn.Unflatten(1, (1, 8, 8))),
    }


def answers(model):
    asked = images(model.sample().shape[3], slice(500, 511))
    codes = model.transform(asked)
    return {
        "codes": codes,
        "scores": model.score_samples(asked),
        "flags": model.predict(asked),
        "flagged in training": np.flatnonzero(model.outlier_mask_),
        "pixels": model.inverse_transform(codes)[:, 4, 4],
        "samples": model.sample(3, random_state=0)[:, 4, 4],
    }
