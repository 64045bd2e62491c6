"""Score, weigh, train again."""

from pathlib import Path

import torch
from torch import Tensor

from rkm.inference import encode_with_errors
from rkm.models.saved import Trained
from rkm.robust import Weighting
from rkm.seeds import derive_seed
from rkm.training import Schedule, Trainer


def reweight(
    base: Trained,
    images: Tensor,
    weighting: Weighting,
    schedule: Schedule,
    rounds: int = 1,
    resume_file: Path | None = None,
) -> Trained:
    """Fine-tune `base.model` in place. The rounds share `schedule.epochs` evenly.

    Each round solves on all the images, weighs them by their codes, and trains on those weights.
    A budget of fewer epochs than rounds gives one round per epoch.
    """
    rounds = max(1, min(rounds, schedule.epochs))
    trainer = Trainer(base.model, images, schedule, base.history, resume_file)
    for index in range(rounds):
        start, stop = (schedule.epochs * i // rounds for i in (index, index + 1))
        # A run resumed within or past this round has its weights from the resume file.
        if trainer.epochs_done == start:
            codes, errors = encode_with_errors(trainer.finalize().model, trainer.images)
            seed = derive_seed(schedule.seed, "mcd", index)
            weights, scores = weighting.weigh(codes.numpy(), errors.numpy(), seed)
            trainer.weights = torch.from_numpy(weights).float()
            trainer.scores = torch.from_numpy(scores).float()
        flagged = int((trainer.weights < 1).sum())
        trainer.run_until(stop, f"round {index + 1}/{rounds}, {flagged} flagged")
    return trainer.finalize()
