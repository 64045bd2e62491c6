"""Whole fits: where their time goes, and how time and memory grow with the number of images."""

import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.speed.contenders import clock
from benchmarks.speed.images import write_dirty_set
from rkm import RobustGenRKM
from rkm.training.loop import Trainer
from rkm.utils.devices import resolve_device
from rkm.utils.precision import precision_on, preferring


class Timing(NamedTuple):
    seconds: float
    epoch_seconds: float  # The rest goes to the search for copies, the detector and the solves.
    epochs: int


class Fit(NamedTuple):
    timing: Timing
    recall: float
    false_flags: float


class Peaks(NamedTuple):
    resident_mb: float
    unmapped_mb: float  # resident, less the pages of mapped files


def timed_fit(
    images: np.ndarray, device: str, epochs: int | None = None, seed: int = 1
) -> tuple[RobustGenRKM, Timing]:
    place, run_epoch, in_epochs = resolve_device(device), Trainer._run_epoch, []

    def timed_epoch(trainer: Trainer, seed: int) -> dict[str, float]:
        start, terms = clock(place), run_epoch(trainer, seed)
        in_epochs.append(clock(place) - start)
        return terms

    precision = precision_on(place)
    estimator = RobustGenRKM(
        evidence="model", epochs=epochs, device=device, precision=precision, random_state=seed
    )
    with patch.object(Trainer, "_run_epoch", timed_epoch):
        start = clock(place)
        estimator.fit(images)
        seconds = clock(place) - start
    return estimator, Timing(seconds, sum(in_epochs), len(in_epochs))


def scored_fit(images: np.ndarray, mask: np.ndarray, device: str, epochs: int | None = None) -> Fit:
    """Time a fit, and compare its flags with the `mask` of the corrupted images."""
    estimator, timing = timed_fit(images, device, epochs)
    flagged = estimator.outlier_mask_
    return Fit(timing, flagged[mask].mean(), flagged[~mask].mean())


def fit_apart(digits: np.ndarray, count: int, epochs: int, folder: Path) -> tuple[Fit, Peaks]:
    """Fit a memory-mapped .npy in a new process, so that the peak is this fit's own."""
    path = folder / f"{count}.npy"
    mask = write_dirty_set(path, digits, count)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        precision = precision_on(resolve_device("cpu"))
        return pool.submit(_watched_fit, path, mask, epochs, precision).result()


def _watched_fit(path: Path, mask: np.ndarray, epochs: int, precision: str) -> tuple[Fit, Peaks]:
    process, done, peaks = psutil.Process(), threading.Event(), np.zeros(2)

    def watch() -> None:
        while not done.wait(0.02):
            memory = process.memory_info()  # `shared`, on Linux, counts the pages of mapped files
            np.maximum(peaks, [memory.rss, memory.rss - memory.shared], out=peaks)

    threading.Thread(target=watch, daemon=True).start()
    with preferring(precision):
        fit = scored_fit(np.load(path, mmap_mode="r"), mask, "cpu", epochs)
    done.set()
    return fit, Peaks(*peaks / 1e6)
