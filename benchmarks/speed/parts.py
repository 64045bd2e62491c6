"""The parts of the benchmark. Each yields its figures, and says which of them meet their bars."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.speed.fits import Fit, Peaks, fit_apart, scored_fit
from benchmarks.speed.images import dirty_set, enlarged_digits
from benchmarks.speed.race import TARGET, race
from benchmarks.speed.steps import epoch_times, step_times
from rkm.experiments.contamination import contaminate
from rkm.experiments.datasets.split import Split
from rkm.utils.precision import MIXED, precision_on

CPU = torch.device("cpu")


class Figure(NamedTuple):
    measure: str
    value: float
    met: bool | None = None  # None if it has no bar


def target() -> Iterator[Figure]:
    literal, ours = race(_mnist().train, _mnist().test)
    seconds, epoch_seconds, epochs, _ = np.median(ours, axis=0)
    worst_error = max(run.error for run in (literal, *ours))
    yield Figure("Highest held-out MSE of any run", worst_error, worst_error <= TARGET)
    yield Figure("Literal recipe: epochs", literal.epochs)
    yield Figure("Literal recipe: seconds", literal.seconds)
    yield Figure("Whole fit: epochs", epochs)
    yield Figure("Whole fit: seconds", seconds)
    gain = literal.seconds / seconds
    yield Figure("Speed-up of the whole fit", gain, gain >= 18)
    yield Figure("… on the slowest seed", literal.seconds / max(run.seconds for run in ours))
    gain = literal.seconds / epoch_seconds
    has_bar = precision_on(CPU) == MIXED
    yield Figure("Speed-up of its epochs alone", gain, gain >= 32 if has_bar else None)


def step() -> Iterator[Figure]:
    return _steps(_mnist().train, CPU, 1.08)


def epoch() -> Iterator[Figure]:
    times = epoch_times(torch.from_numpy(_mnist().train))
    ours = times.pop("ours")
    yield Figure("Epoch: seconds", ours)
    for name, peer in times.items():
        met = ours <= 0.8 * peer if name == "pythae" else None
        yield Figure(f"Epoch: ours / {name}", ours / peer, met)


def share() -> Iterator[Figure]:
    images, mask = contaminate(_mnist().train, "noise", 0.2, np.random.default_rng(1))
    return _describe("Default fit on 3,000", scored_fit(images, mask, "cpu"), max_share=0.2)


def scale() -> Iterator[Figure]:
    (small, _), (large, peaks) = _fits({6000: 7, 60_000: 7})
    yield from _describe("Fit on 6,000", small)
    yield from _describe("Default fit on 60,000", large, max_share=0.2)
    ratio = large.timing.seconds / small.timing.seconds
    yield Figure("Time, 60,000 / 6,000", ratio, ratio <= 11)
    yield Figure("Peak MB on 60,000", peaks.resident_mb, peaks.resident_mb <= 1500)


def mapped() -> Iterator[Figure]:
    runs = _fits({60_000: 1, 600_000: 1})
    for count, (fit, peaks) in zip(("60,000", "600,000"), runs, strict=True):
        yield from _describe(f"One epoch on {count}", fit)
        yield Figure(f"One epoch on {count}: MB not mapped", peaks.unmapped_mb)
    extra = runs[1][1].unmapped_mb - runs[0][1].unmapped_mb
    yield Figure("More MB for 600,000", extra, extra <= 300)


def gpu() -> Iterator[Figure]:
    digits = enlarged_digits()
    images, mask = dirty_set(digits, 3000, 1)
    torch.zeros(1, device="cuda")
    for name in ("First", "Second", "Third"):  # The first also loads cuDNN's and cuBLAS's kernels.
        fit = scored_fit(images, mask, "cuda")
        yield from _describe(f"{name} default fit on 3,000", fit, max_seconds=5)
    yield from _steps(images, torch.device("cuda", torch.cuda.current_device()), 1.3)
    yield from _describe("Default fit on 60,000", scored_fit(*dirty_set(digits, 60_000, 1), "cuda"))


PARTS = {part.__name__: part for part in (step, epoch, target, share, scale, mapped)}


def _steps(images: np.ndarray, device: torch.device, bar: float) -> Iterator[Figure]:
    losses = "squared error", "default loss"
    for size in (50, 200):
        times = step_times(torch.from_numpy(images), size, device)
        for name, seconds in times.items():
            yield Figure(f"Step of {size}, {name}: ms", seconds * 1e3)
        for ours, bare in [*zip(losses, losses, strict=True), losses[::-1]]:
            ratio = times[f"ours, {ours}"] / times[f"bare, {bare}"]
            measure = f"Step of {size}: ours with {ours} / bare with {bare}"
            yield Figure(measure, ratio, ratio <= bar if ours == bare else None)


def _describe(
    name: str, fit: Fit, max_seconds: float | None = None, max_share: float | None = None
) -> Iterator[Figure]:
    seconds, epoch_seconds, epochs = fit.timing
    other = 1 - epoch_seconds / seconds
    yield Figure(f"{name}: seconds", seconds, seconds < max_seconds if max_seconds else None)
    measure = f"{name}: share outside its {epochs} epochs"
    yield Figure(measure, other, other <= max_share if max_share else None)
    yield Figure(f"{name}: recall", fit.recall)
    yield Figure(f"{name}: false flags", fit.false_flags)


@cache
def _mnist() -> Split:
    from rkm.experiments.datasets.published import mnist_5k

    return mnist_5k()


def _fits(epochs_by_count: dict[int, int]) -> list[tuple[Fit, Peaks]]:
    digits = _mnist().train
    with TemporaryDirectory() as folder:
        return [fit_apart(digits, *pair, Path(folder)) for pair in epochs_by_count.items()]
