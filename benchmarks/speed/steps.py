"""Steps and epochs, interleaved so that a change in the machine's load falls on all alike."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from benchmarks.speed.contenders import Bare, Literal, Pythae, clock, paper_networks
from rkm.genrkm import fitting
from rkm.genrkm.models.base import Model
from rkm.nn.losses import SSIM
from rkm.training.loop import Schedule, Trainer
from rkm.training.step import Step, new_step
from rkm.utils.devices import repeatable

Tasks = dict[str, Callable[[], object]]


def interleaved(tasks: Tasks, device: torch.device, rounds: int, calls: int) -> dict[str, float]:
    """Return each task's median seconds per call, after a round of warming up."""
    times: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(rounds + 1):
        for name, task in tasks.items():
            start = clock(device)
            for _ in range(calls):
                task()
            times[name].append((clock(device) - start) / calls)
    return {name: float(np.median(values[1:])) for name, values in times.items()}


def step_times(images: Tensor, batch_size: int, device: torch.device) -> dict[str, float]:
    rng = torch.Generator().manual_seed(0)
    weights, noise = torch.ones(batch_size), torch.empty(batch_size, 0)

    def batch() -> Tensor:
        return images.index_select(0, torch.randperm(len(images), generator=rng)[:batch_size])

    def stepper(
        model: Model, make: Callable[[Model, float], Step] = new_step
    ) -> Callable[[], object]:
        model.to(device).begin_epoch(batch(), weights)
        step = make(model, fitting.LEARNING_RATE)
        return lambda: step(batch(), weights, noise)

    tasks: Tasks = {}
    for loss, ssim in {"squared error": 0.0, "default loss": SSIM}.items():
        tasks[f"bare, {loss}"] = stepper(Bare.like(paper_networks(images, ssim=ssim)))
        tasks[f"ours, {loss}"] = stepper(paper_networks(images, ssim=ssim))
    if device.type == "cuda":
        tasks["bare, squared error, no graph"] = stepper(Bare.like(paper_networks(images)), Step)
    if batch_size == Literal.BATCH_SIZE:
        literal = Literal(images, device)
        tasks["literal recipe"] = lambda: literal.step(batch())
    with repeatable(device, 0):
        return interleaved(tasks, device, *((15, 20) if device.type == "cuda" else (60, 3)))


def epoch_times(images: Tensor, rounds: int = 7) -> dict[str, float]:
    """Time an epoch of each contender on the CPU, at our batch size and learning rate."""
    schedule = Schedule(rounds + 1, fitting.LEARNING_RATE, fitting.BATCH_SIZE, 0)

    trainer = Trainer(paper_networks(images, ssim=SSIM), images, schedule, [], None)
    tasks: Tasks = {"ours": lambda: trainer.run_until(trainer.epochs_done + 1, "")}
    with TemporaryDirectory() as folder:
        for name, tuned in {"pythae": False, "pythae with our layers": True}.items():
            tasks[name] = Pythae(
                images, schedule.batch_size, schedule.lr, Path(folder), tuned
            ).epoch
        return interleaved(tasks, torch.device("cpu"), rounds, 1)
