"""Speed and scale beside the literal recipe, a bare autoencoder and pythae's VAE.

    python -m benchmarks.speed [PART ...]    on the CPU; needs the extras pipeline and benchmark
    python -m benchmarks.speed --gpu         needs only what rkm itself does

Exits with status 1 if a bar is missed.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.speed.fits import Fit, Peaks, fit_apart, timed_fit
from benchmarks.speed.images import dirty_set, enlarged_digits
from benchmarks.speed.race import TARGET, race
from benchmarks.speed.steps import epoch_times, step_times
from rkm.experiments.contamination import contaminate
from rkm.experiments.datasets.split import Split
from rkm.utils.precision import PRECISIONS, precision_on, preferring
from rkm.utils.progress import showing

# A line of output, and whether it meets its bar, if it has one.
Lines = Iterator[tuple[str, bool | None]]


def steps(images: np.ndarray, device: torch.device, bar: float) -> Lines:
    for size in (50, 200):
        times = step_times(torch.from_numpy(images), size, device)
        for name, seconds in times.items():
            yield f"Step of {size}, {name}: {seconds * 1e3:.3g} ms", None
        for ours, bare in [
            ("squared error",) * 2,
            ("default loss",) * 2,
            ("default loss", "squared error"),
        ]:
            ratio = times[f"ours, {ours}"] / times[f"bare, {bare}"]
            line = f"Step of {size}, ours with {ours} / bare with {bare}: {ratio:.3f}"
            yield line, ratio <= bar if ours == bare else None


def step() -> Lines:
    return steps(_mnist().train, torch.device("cpu"), 1.08)


def epoch() -> Lines:
    times = epoch_times(torch.from_numpy(_mnist().train))
    ours = times.pop("ours")
    for name, peer in times.items():
        line = f"Epoch, ours / {name}: {ours:.2f} s / {peer:.2f} s = {ours / peer:.3f}"
        yield line, ours <= 0.8 * peer if name == "pythae" else None


def target() -> Lines:
    split = _mnist()
    literal, ours = race(torch.from_numpy(split.train), torch.from_numpy(split.test))
    for name, run in [("literal recipe", literal), *(("ours", run) for run in ours)]:
        yield f"To MSE {run.error:.4f}, {name}: {run.seconds:.1f} s, {run.epochs} epochs", None
    gain = literal.seconds / np.median([run.seconds for run in ours])
    reached = all(run.error <= TARGET for run in ours)
    yield f"Literal recipe / our median: {gain:.1f}", bool(reached and gain >= 32)


def share() -> Lines:
    images, mask = contaminate(_mnist().train, "noise", 0.2, np.random.default_rng(1))
    fit = timed_fit(images, mask, "cpu")
    yield f"Default fit on 3,000: {_describe(fit)}", fit.other_share <= 0.2


def scale() -> Lines:
    (small, _), (large, peaks) = _fits({6000: 7, 60_000: 7})
    yield f"Fit on 6,000: {_describe(small)}", None
    yield f"Default fit on 60,000: {_describe(large)}", large.other_share <= 0.2
    ratio = large.seconds / small.seconds
    yield f"Time, 60,000 / 6,000: {ratio:.2f}", ratio <= 11
    yield f"Peak memory on 60,000: {peaks.resident_mb:.0f} MB", peaks.resident_mb <= 1500


def mapped() -> Lines:
    runs = _fits({60_000: 1, 600_000: 1})
    for count, (fit, peaks) in zip(("60,000", "600,000"), runs, strict=True):
        yield f"Fit on {count}: {_describe(fit)}, {peaks.unmapped_mb:.0f} MB not mapped", None
    extra = runs[1][1].unmapped_mb - runs[0][1].unmapped_mb
    yield f"More memory for 600,000: {extra:.0f} MB", extra <= 300


def gpu() -> Lines:
    yield f"{torch.cuda.get_device_name()}", None
    digits = enlarged_digits()
    images, mask = dirty_set(digits, 3000, 1)
    torch.zeros(1, device="cuda")
    for name in ("First", "Second", "Third"):  # the first also loads cuDNN's and cuBLAS's kernels
        fit = timed_fit(images, mask, "cuda")
        yield f"{name} default fit on 3,000: {_describe(fit)}", fit.seconds < 5
    yield from steps(images, torch.device("cuda", torch.cuda.current_device()), 1.3)
    yield (
        f"Default fit on 60,000: {_describe(timed_fit(*dirty_set(digits, 60_000, 1), 'cuda'))}",
        None,
    )


@cache
def _mnist() -> Split:
    from rkm.experiments.datasets.published import mnist_5k

    return mnist_5k()


def _fits(epochs_by_count: dict[int, int]) -> list[tuple[Fit, Peaks]]:
    digits = _mnist().train
    with TemporaryDirectory() as folder:
        return [fit_apart(digits, *pair, Path(folder)) for pair in epochs_by_count.items()]


def _describe(fit: Fit) -> str:
    return (
        f"{fit.seconds:.2f} s, {fit.other_share:.1%} of it outside its {fit.epochs} epochs, "
        f"recall {fit.recall:.3f}, false flags {fit.false_flags:.3f}"
    )


PARTS = {part.__name__: part for part in (step, epoch, target, share, scale, mapped)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--precision", default="auto", choices=PRECISIONS)
    arguments = parser.parse_args()
    unknown = set(arguments.parts) - set(PARTS)
    if unknown:
        parser.error(f"no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    if arguments.gpu and (arguments.parts or not torch.cuda.is_available()):
        parser.error("--gpu takes no parts, and needs a CUDA device")
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {os.cpu_count()} cores")
    missed = False
    with showing(False), preferring(arguments.precision):
        print(f"Precision: {precision_on(torch.device('cuda' if arguments.gpu else 'cpu'))}")
        for part in [gpu] if arguments.gpu else [PARTS[name] for name in arguments.parts or PARTS]:
            for line, met in part():
                print(line + {None: "", True: "  [met]", False: "  [MISSED]"}[met], flush=True)
                missed |= met is False
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
