"""Time beside scikit-learn, and the memory of the fixed-size classifier."""

import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import decomposition
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge

from benchmarks.machines.datasets import Part, fashion
from rkm.machines import KernelPCA, LSSVMClassifier, LSSVMRegressor
from rkm.numerics.kernels import mean_squared_distance

ROWS, REPEATS = 5000, 5


class Race(NamedTuple):
    data: str
    ours: str
    peer: str
    seconds: float
    peer_seconds: float


class FullFit(NamedTuple):
    accuracy: float
    seconds: float
    peak_gb: float


def best_times(models: dict[str, Any], part: Part) -> dict[str, float]:
    """The models take turns, so a busy machine slows them alike."""
    times = dict.fromkeys(models, np.inf)
    for _ in range(REPEATS):
        for name, model in models.items():
            start = time.perf_counter()
            model.fit(*part)
            times[name] = min(times[name], time.perf_counter() - start)
    return times


def races(fashion_folder: Path | None) -> Iterator[Race]:
    # Many independent columns give a flat spectrum, the hard case for Lanczos.
    tables = {
        f"Friedman, {columns} columns": Part(*make_friedman1(ROWS, columns, random_state=0))
        for columns in (20, 200)
    }
    if fashion_folder:
        tables["Fashion-MNIST"] = fashion(fashion_folder, ROWS, 1)[0]
    for name, part in tables.items():
        sigma2 = mean_squared_distance(part.X)
        rbf = {"kernel": "rbf", "gamma": 1 / sigma2}
        # The dense solver, several times slower than these, is left out.
        solvers = {
            f"KernelPCA, {solver}": decomposition.KernelPCA(
                10, eigen_solver=solver, random_state=0, **rbf
            )
            for solver in ("arpack", "randomized")
        }
        for ours, peers in (
            (LSSVMRegressor(sigma2=sigma2), {"KernelRidge": KernelRidge(**rbf)}),
            (KernelPCA(10, sigma2=sigma2), solvers),
        ):
            times = best_times({"ours": ours, **peers}, part)
            fastest = min(peers, key=times.__getitem__)
            yield Race(name, type(ours).__name__, fastest, times["ours"], times[fastest])


def full_fit(folder: Path) -> FullFit:
    """The peak is that of the whole process so far, with its imports and the images."""
    train, test = fashion(folder, 60_000, 10_000)
    start = time.perf_counter()
    model = LSSVMClassifier(sigma2=100, C=100, n_landmarks=2000, random_state=0).fit(*train)
    seconds, accuracy = time.perf_counter() - start, model.score(*test)
    unit = 1 if sys.platform == "darwin" else 1024
    return FullFit(
        accuracy, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    )
