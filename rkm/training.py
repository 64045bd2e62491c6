"""The one minibatch loop, which can be killed at any time and resumed from its last epoch."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from rkm import checkpoint
from rkm.errors import RKMError
from rkm.models import Model
from rkm.models.saved import History, Trained
from rkm.pixels import to_float
from rkm.seeds import derive_seed


@dataclass(frozen=True)
class Schedule:
    epochs: int
    lr: float
    batch_size: int
    seed: int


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
    ) -> None:
        self.model, self.schedule, self.resume_file = model, schedule, resume_file
        self.images = images.to(model.device)
        self.history = list(history)
        self.weights = torch.ones(len(images))
        self.scores = torch.zeros(len(images))
        self.epochs_done = 0
        fused = model.device.type in ("cpu", "cuda")
        self.optimizer = torch.optim.Adam(model.parameters(), schedule.lr, fused=fused)
        if resume_file and resume_file.exists():
            self._restore(resume_file)

    def run_until(self, stop: int, label: str) -> None:
        """Train with the current weights until `stop` of the schedule's epochs are done."""
        if self.epochs_done >= stop:
            return
        with tqdm(desc=label, total=stop, initial=self.epochs_done, unit="epoch") as bar:
            while self.epochs_done < stop:
                with self._explain_divergence():
                    self.history.append(self._run_epoch())
                self.epochs_done += 1
                if self.resume_file:
                    self._store(self.resume_file)
                bar.set_postfix(mse=self.history[-1]["mse"], refresh=False)
                bar.update()

    def finalize(self) -> Trained:
        """Solve on all the images with the current weights."""
        with self._explain_divergence():
            self.model.eval().finalize(self.images, self.weights)
        return Trained(self.model, self.history, self.weights, self.scores)

    def _run_epoch(self) -> dict[str, float]:
        device = self.model.device
        seed = derive_seed(self.schedule.seed, "epoch", len(self.history))
        rng = torch.Generator().manual_seed(seed)
        order = torch.randperm(len(self.images), generator=rng).to(device)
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
        groups = {
            "model": self.model.state_dict(),
            "images": {"weights": self.weights, "scores": self.scores},
        }
        groups |= {f"adam{i}": state for i, state in self.optimizer.state_dict()["state"].items()}
        checkpoint.write(path, groups, {"history": self.history, "epochs_done": self.epochs_done})

    def _restore(self, path: Path) -> None:
        groups, settings = checkpoint.read(path)
        self.history, self.epochs_done = settings["history"], settings["epochs_done"]
        self.weights, self.scores = groups["images"]["weights"], groups["images"]["scores"]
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
        tqdm.write(f"Resuming after epoch {len(self.history)}.")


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
    return trainer.finalize()
