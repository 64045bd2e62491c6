"""The one minibatch loop, which can be killed at any time and resumed from its last epoch."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from rkm import checkpoint
from rkm.devices import exact, repeatable
from rkm.errors import RKMError
from rkm.inference import encode
from rkm.models import Model
from rkm.networks import MAX_SIDE
from rkm.pixels import distinct_rows, fingerprints, to_float
from rkm.progress import progress, say
from rkm.seeds import derive_seed
from rkm.trained import History, Trained

MIN_IMAGES = 20
PROGRESS = ("history", "epochs_done", "settled")


@dataclass(frozen=True)
class Schedule:
    epochs: int
    lr: float
    batch_size: int
    seed: int


def check_trainable(images: Tensor, n_components: int) -> None:
    count, height, width, _ = images.shape
    if max(height, width) > MAX_SIDE:
        raise RKMError(
            f"The images are {width}×{height} pixels, and the limit is {MAX_SIDE} on each side. "
            "Shrink them; 64 is usually enough."
        )
    distinct, needed = len(distinct_rows(images)), max(MIN_IMAGES, 2 * n_components + 2)
    if distinct < needed:
        found = (
            f"only {count} images"
            if distinct == count
            else f"{count} images, only {distinct} distinct"
        )
        raise RKMError(f"Too few to learn from: {found}. Give at least {needed} different images.")


class Trainer:
    """Trains a model in place, on the model's device, for `schedule.epochs` with a new Adam.

    `history` holds the epochs that the model has behind it. If `resume_file` is given, the state
    is written there after each epoch and read from there at the start; the caller sees to it that
    one file serves one job.
    """

    def __init__(
        self,
        model: Model,
        images: Tensor,
        schedule: Schedule,
        history: History,
        resume_file: Path | None,
        weights: Tensor | None = None,
    ) -> None:
        self.model, self.schedule, self.resume_file = model, schedule, resume_file
        self.images = images.to(model.device)
        self.canonical = torch.from_numpy(fingerprints(images).argsort(kind="stable"))
        self.history = list(history)
        self.weights = torch.ones(len(images)) if weights is None else weights
        self.settled = False  # whether the weights are final
        self.epochs_done = 0
        fused = model.device.type in ("cpu", "cuda")
        self.optimizer = torch.optim.Adam(model.parameters(), schedule.lr, fused=fused)
        if resume_file and resume_file.exists():
            self._restore(resume_file)

    def run_until(self, stop: int, label: str) -> None:
        """Train with the current weights until `stop` of the schedule's epochs are done."""
        if self.epochs_done >= stop:
            return
        with progress(label, stop, "epoch", initial=self.epochs_done) as bar:
            while self.epochs_done < stop:
                seed = derive_seed(self.schedule.seed, "epoch", len(self.history))
                with self._explain_divergence(), repeatable(self.model.device, seed):
                    self.history.append(self._run_epoch(seed))
                self.epochs_done += 1
                if self.resume_file:
                    self._store(self.resume_file)
                bar.set_postfix(mse=self.history[-1]["mse"], refresh=False)
                bar.update()

    def finalize(self) -> Model:
        """Solve on all the images with the current weights."""
        with self._explain_divergence(), exact():
            self.model.eval().finalize(self.images, self.weights)
        return self.model

    def _run_epoch(self, seed: int) -> dict[str, float]:
        device = self.model.device
        rng = torch.Generator().manual_seed(seed)
        order = self.canonical[torch.randperm(len(self.images), generator=rng)].to(device)
        weights = self.weights.to(device)
        log = defaultdict(list)
        self.model.train()
        # The remainder is spread over the batches: a short last one could not span the subspace.
        for rows in order.tensor_split(max(1, len(order) // self.schedule.batch_size)):
            terms = self.model.loss(to_float(self.images[rows]), weights[rows], rng)
            self.optimizer.zero_grad()
            terms["loss"].backward()
            self.optimizer.step()
            for name, value in terms.items():
                log[name].append(value.detach())
        means = {name: torch.stack(values).mean() for name, values in log.items()}
        if not all(tensor.isfinite().all() for tensor in (means["loss"], *self.model.parameters())):
            raise FloatingPointError("the loss or its gradient is not finite")
        return {name: mean.item() for name, mean in means.items()}

    @contextmanager
    def _explain_divergence(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError as error:
            raise RKMError(
                f"Training diverged after {len(self.history)} whole epochs: {error}. Lower the "
                f"learning rate, for example from lr={self.schedule.lr:g} to "
                f"{min(self.schedule.lr / 10, 1e-3):g}."
            ) from error

    def _store(self, path: Path) -> None:
        groups = {"model": self.model.state_dict(), "images": {"weights": self.weights}}
        groups |= {f"adam{i}": state for i, state in self.optimizer.state_dict()["state"].items()}
        checkpoint.write(path, groups, {name: getattr(self, name) for name in PROGRESS})

    def _restore(self, path: Path) -> None:
        groups, settings = checkpoint.read(path)
        self.history, self.epochs_done, self.settled = (settings[name] for name in PROGRESS)
        self.weights = groups["images"]["weights"]
        self.model.load_state_dict(groups["model"])
        state = {}
        for i, parameter in enumerate(self.model.parameters()):
            # The file is contiguous, but fused Adam pairs a moment with its channels-last
            # parameter by position in memory.
            state[i] = {
                name: torch.empty_like(parameter).copy_(value) if value.ndim else value
                for name, value in groups.get(f"adam{i}", {}).items()
            }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        say(f"Resuming after epoch {len(self.history)}.")


def train(
    model: Model,
    images: Tensor,
    schedule: Schedule,
    history: History | None = None,
    resume_file: Path | None = None,
) -> Trained:
    """Train with unit weights on uint8 (N, H, W, C) images, then solve on all of them."""
    trainer = Trainer(model, images, schedule, history or [], resume_file)
    trainer.run_until(schedule.epochs, "train")
    return Trained(model, trainer.history, encode(trainer.finalize(), images), trainer.weights)
