"""The time until a held-out error is reached. Neither side pays for being evaluated."""

import time
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.speed.contenders import Literal
from benchmarks.speed.fits import timed_fit

TARGET = 0.0215
SEEDS = 3
OUR_EPOCHS = range(5, 13)  # A fit is tried with each of these, until one reaches the target.
OUR_TURN = 24  # Our next seed runs after this many of the literal recipe's epochs.
MAX_LITERAL_EPOCHS = 200
NEAR = 1.1 * TARGET  # The held-out error is not worth computing until the training error is here.


class Finish(NamedTuple):
    seconds: float
    epoch_seconds: float  # the part of them that went to the epochs
    epochs: int
    error: float  # above TARGET if that was never reached


def race(train: np.ndarray, held_out: np.ndarray) -> tuple[Finish, list[Finish]]:
    """Return the literal recipe's one run, and a whole fit of ours for each seed.

    They take turns, so that a change in the machine's load falls on both.
    """
    timed_fit(train[:100], "cpu", epochs=1)  # Neither side pays for importing libraries.
    images = torch.from_numpy(train)
    literal = Literal(images, torch.device("cpu"), 1)
    seconds, error = 0.0, 1.0
    ours: list[Finish] = []
    for epoch in range(1, MAX_LITERAL_EPOCHS + 1):
        if epoch % OUR_TURN == 1 and len(ours) < SEEDS:
            ours.append(shortest_fit(train, held_out, seed=len(ours) + 1))
        start = time.perf_counter()
        training_error = literal.epoch(images)
        seconds += time.perf_counter() - start
        if training_error < NEAR:
            error = literal.held_out_error(images, torch.from_numpy(held_out))
        if error <= TARGET:
            break
    ours += [shortest_fit(train, held_out, seed) for seed in range(len(ours) + 1, SEEDS + 1)]
    return Finish(seconds, seconds, epoch, error), ours


def shortest_fit(train: np.ndarray, held_out: np.ndarray, seed: int) -> Finish:
    """Time the whole fit with the fewest epochs that reaches the target."""
    for epochs in OUR_EPOCHS:
        estimator, timing = timed_fit(train, "cpu", epochs, seed)
        reconstructions = estimator.inverse_transform(estimator.transform(held_out))
        error = float(np.square(reconstructions - held_out / 255).mean())
        if error <= TARGET:
            break
    return Finish(*timing, error)
