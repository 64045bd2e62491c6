"""Training time until a held-out error is reached. Neither side pays for being evaluated."""

import time
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.speed.contenders import Literal, paper_networks
from rkm.genrkm import fitting
from rkm.genrkm.models.inference import reconstruct
from rkm.nn.losses import SSIM
from rkm.training.loop import Schedule, Trainer

TARGET, MAX_EPOCHS = 0.0215, 200
OUR_TURN = 12  # we run again, on a new seed, after this many of the baseline's epochs
NEAR = 1.1 * TARGET  # the held-out error is not worth computing until the training error is here


class Finish(NamedTuple):
    seconds: float
    epochs: int
    error: float  # above TARGET if it was never reached


def race(train: Tensor, held_out: Tensor) -> tuple[Finish, list[Finish]]:
    """Return the literal recipe's one run, and our runs interleaved with it."""
    literal, seconds, error = Literal(train, torch.device("cpu"), 1), 0.0, 1.0
    ours: list[Finish] = []
    for epoch in range(1, MAX_EPOCHS + 1):
        if epoch % OUR_TURN == 1:
            ours.append(_our_run(train, held_out, seed=len(ours) + 1))
        start = time.perf_counter()
        training_error = literal.epoch(train)
        seconds += time.perf_counter() - start
        if training_error < NEAR:
            error = literal.held_out_error(train, held_out)
        if error <= TARGET:
            break
    return Finish(seconds, epoch, error), ours


def _our_run(train: Tensor, held_out: Tensor, seed: int) -> Finish:
    schedule = Schedule(MAX_EPOCHS, fitting.LEARNING_RATE, fitting.BATCH_SIZE, seed)
    trainer = Trainer(paper_networks(train, seed, SSIM), train, schedule, [], None)
    seconds = 0.0
    for epoch in range(1, MAX_EPOCHS + 1):
        start = time.perf_counter()
        trainer.run_until(epoch, "")
        seconds += time.perf_counter() - start
        error = (reconstruct(trainer.finalize(), held_out) - held_out / 255).square().mean().item()
        if error <= TARGET:
            break
    return Finish(seconds, epoch, error)
