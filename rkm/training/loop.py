"""The one minibatch loop, which can be killed at any time and resumed from a recent epoch."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self, TypeVar

import numpy as np
import torch
from torch import Generator, Tensor

from rkm.io import checkpoint
from rkm.io.pixels import image_hashes
from rkm.training import distributed
from rkm.training.optimizers import load_state_groups, state_groups
from rkm.training.resuming import PROGRESS_KEYS, read_resume_file
from rkm.training.step import new_step
from rkm.training.trainable import History, Trainable
from rkm.utils.devices import full_float32, repeatable
from rkm.utils.errors import RKMError, can_set, parameter
from rkm.utils.progress import progress, say
from rkm.utils.seeds import derive_seed

ALL = slice(None)
# After writing the resume file, train for this many times as long as the writing took.
STORE_SPACING = 30
# A budget in steps is divided into epochs, since the rate falls only from one epoch to the next.
MAX_EPOCH_STEPS = 100
MIN_EPOCHS = 10

Network = TypeVar("Network", bound=Trainable, covariant=True)


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train.

    With `decay`, the rate falls by equal amounts from `lr` to `lr / epochs`.

    Without `steps`, an epoch shows each row once, and a row's weight says how much it counts. With
    `steps`, an epoch is that many batches, and a row's weight says how often it is drawn, so that
    no time goes to flagged rows.
    """

    epochs: int
    lr: float
    batch_size: int
    seed: int
    decay: bool = False
    steps: int | None = None

    @classmethod
    def of_steps(cls, total: int, lr: float, batch_size: int, seed: int) -> Self:
        """Plan about `total` steps at a falling rate, however many rows there are.

        The batch grows if that is needed to give each of several processes a row.
        """
        steps = max(1, min(MAX_EPOCH_STEPS, total // MIN_EPOCHS))
        batch_size = max(batch_size, distributed.world_size())
        return cls(round(total / steps), lr, batch_size, seed, decay=True, steps=steps)


class Trainer(Generic[Network]):
    """Trains a model in place, on the model's device, with new optimizers.

    Under torchrun the batches are those of one process, and each process takes a shard of them.

    Parameters
    ----------
    model
        The network and its loss.
    images
        The stored rows to train on. They stay where they are, so they may be a memory map.
    schedule
        The epochs, rate, batch size and seed.
    history
        The epochs that the model has behind it.
    resume_file
        If given, the state is read from this file at the start, and written to it after whole
        epochs. The caller must see to it that one file serves only one job.
    weights
        Each row's weight, by default 1. The caller may replace them between calls of `run_until`.
    labels
        A tensor with an entry for each row, which the model's `loss` is given after the noise.
        By default they are the model's own `labels_for`.
    """

    def __init__(
        self,
        model: Network,
        images: Tensor,
        schedule: Schedule,
        history: History,
        resume_file: Path | None,
        weights: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> None:
        _check_batch_can_be_shared(schedule, len(images))
        self.model = model
        self.images = images
        self.schedule = schedule
        self.history = list(history)
        self.weights = torch.ones(len(images)) if weights is None else weights
        labels = model.labels_for(images) if labels is None else labels
        self.labels = [] if labels is None else [labels]
        self.settled = False  # The caller sets this once the weights are final.
        self.epochs_done = 0  # of this schedule, whereas `history` has earlier ones too

        own_hashes = image_hashes(images[distributed.shard(len(images))])
        self.hashes = np.concatenate(distributed.all_gather(own_hashes))
        # Batches are drawn from this order, so they do not depend on the order of the images.
        self.rows_by_hash = torch.from_numpy(self.hashes.argsort(kind="stable"))

        self.reset_optimizer()
        self.resume_file = resume_file
        self._next_store_time = 0.0
        if resume_file:
            self._restore(resume_file)

    def reset_optimizer(self) -> None:
        """Forget the optimizers' moments."""
        self.step = new_step(self.model, self.schedule.lr)

    def run_until(
        self, stop: int, label: str, after_epoch: Callable[[], None] = lambda: None
    ) -> None:
        """Train with the current weights until `stop` of the schedule's epochs are done.

        The resume file holds whatever `after_epoch` has done to the model.
        """
        if self.epochs_done >= stop:
            return
        with progress(label, stop, "epoch", initial=self.epochs_done) as bar:
            while self.epochs_done < stop:
                if self.schedule.decay:
                    share_left = 1 - self.epochs_done / self.schedule.epochs
                    self.step.set_rate(self.schedule.lr * share_left)
                seed = derive_seed(self.schedule.seed, "epoch", len(self.history))
                with self._explaining_divergence(), repeatable(self.model.device, seed):
                    terms = self._run_epoch(seed)
                self.history.append(terms)
                self.epochs_done += 1
                after_epoch()
                self._store_if_due()
                shown = "mse" if "mse" in terms else "loss"
                bar.set_postfix({shown: terms[shown]}, refresh=False)
                bar.update()

    def finalize(self, rows: Tensor | slice = ALL) -> Network:
        """Call the model's `finalize` on these rows with their weights, and return the model."""
        with self._explaining_divergence(), full_float32():
            self.model.eval().finalize(self.images[rows], self.weights[rows])
        return self.model

    def _run_epoch(self, seed: int) -> dict[str, float]:
        """Take an epoch's steps, and return the mean of each loss term."""
        rng = torch.Generator().manual_seed(seed)
        weights, size = self.weights, self.schedule.batch_size
        if self.schedule.steps:
            batches = sampled_batches(self.rows_by_hash, weights, self.schedule.steps, size, rng)
            weights = torch.ones_like(weights)
        else:
            batches = shuffled_batches(self.rows_by_hash, size, rng)

        first = batches[0][distributed.shard(len(batches[0]))]
        checks = self.model.eval().begin_epoch(self.images[first], weights[first])
        self.model.train()
        sums = torch.zeros((), device=self.model.device)
        for rows in batches:
            own = distributed.shard(len(rows))
            # All of the noise is drawn, so that a row's does not depend on the number of processes.
            noise = torch.randn((len(rows), self.model.noise_width), generator=rng)
            stored = self.images.index_select(0, rows[own])
            labels = (each[rows[own]] for each in self.labels)
            sums = sums + self.step(stored, weights[rows[own]], noise[own], *labels)

        if not all(tensor.isfinite().all() for tensor in (sums, *self.model.parameters())):
            raise FloatingPointError("the loss or its gradient is not finite")
        means = (sums / len(batches)).tolist()
        return dict(zip(self.step.term_names, means, strict=True)) | checks

    @contextmanager
    def _explaining_divergence(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError as error:
            raise RKMError(
                f"Training diverged after {len(self.history)} whole epochs: {error}. "
                f"{_remedy_for_divergence(self.schedule.lr)}"
            ) from error

    def _store_if_due(self) -> None:
        started = time.monotonic()
        if not self.resume_file or distributed.rank() > 0 or started < self._next_store_time:
            return
        groups = {"model": self.model.state_dict(), "images": {"weights": self.weights}}
        groups |= state_groups(self.step.optimizers)
        settings = {name: getattr(self, name) for name in PROGRESS_KEYS}
        checkpoint.write(self.resume_file, groups, settings)
        finished = time.monotonic()
        self._next_store_time = finished + STORE_SPACING * (finished - started)

    def _restore(self, path: Path) -> None:
        stored = distributed.broadcast(lambda: read_resume_file(path))
        if not stored:
            return
        groups, settings = stored
        for name in PROGRESS_KEYS:
            setattr(self, name, settings[name])
        self.weights = groups["images"]["weights"]
        self.model.load_state_dict(groups["model"])
        load_state_groups(self.step.optimizers, groups)
        say(f"Resuming after epoch {len(self.history)}.")


def shuffled_batches(rows: Tensor, size: int, rng: Generator) -> tuple[Tensor, ...]:
    """Return batches that hold each row once.

    The remainder is spread over the batches, since a short last one could not span a subspace.
    """
    rows = rows[torch.randperm(len(rows), generator=rng)]
    return rows.tensor_split(max(1, len(rows) // size))


def sampled_batches(
    rows: Tensor, weights: Tensor, steps: int, size: int, rng: Generator
) -> tuple[Tensor, ...]:
    """Return `steps` batches that hold each row in proportion to its weight, to within one.

    This is systematic sampling: the weights are laid end to end, and probed at equal distances.
    """
    rows = rows[torch.randperm(len(rows), generator=rng)]
    ends = weights[rows].double().cumsum(0)
    count = steps * size
    probes = torch.randperm(count, generator=rng).double() + torch.rand((), generator=rng)
    return rows[torch.searchsorted(ends, probes / count * ends[-1])].split(size)


def _check_batch_can_be_shared(schedule: Schedule, count: int) -> None:
    rows = schedule.batch_size if schedule.steps else min(schedule.batch_size, count)
    processes = distributed.world_size()
    if processes > rows:
        raise RKMError(
            f"A batch of {rows} images cannot be shared among {processes} processes. "
            f"Raise {parameter('batch_size')}, or start fewer processes."
        )


def _remedy_for_divergence(lr: float) -> str:
    if can_set("learning_rate"):
        return f"Lower the learning rate, for example from lr={lr:g} to {min(lr / 10, 1e-3):g}."
    larger_batch = f", or a larger {parameter('batch_size')}" if can_set("batch_size") else ""
    return f"Try another {parameter('random_state')}{larger_batch}."
