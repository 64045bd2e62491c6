"""Scores on the test part, at the reference settings or at those that cross-validation picks."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.model_selection import KFold, ParameterGrid, TimeSeriesSplit

from benchmarks.machines.datasets import Part
from benchmarks.machines.scores import WINDOW
from benchmarks.machines.tasks import Entry, Task
from rkm.numerics.kernels import mean_squared_distance
from rkm.utils.errors import RKMError

FOLDS = 3


def meets_mark(task: Task, entry: Entry, score: float) -> bool:
    return entry.mark is None or (score <= entry.mark if task.is_error else score >= entry.mark)


def choose_settings(task: Task, entry: Entry, train: Part) -> dict[str, float]:
    """Return the first candidate with the best mean validation score. No test data is seen."""
    series = train.X.ndim == 1
    folds = (
        TimeSeriesSplit(FOLDS, test_size=100)
        if series
        else KFold(FOLDS, shuffle=True, random_state=0)
    )
    splits = [(train.take(fit), train.take(held)) for fit, held in folds.split(train.X)]
    score, sign = task.criterion or task.score, 1 if task.criterion or task.is_error else -1

    def loss(settings: dict[str, float]) -> float:
        try:
            with warnings.catch_warnings(action="ignore"):  # poor candidates are expected
                return sign * float(np.mean([score(entry.build(**settings), *s) for s in splits]))
        except RKMError:  # such as more components than a wide kernel has
            return np.inf

    rows = sliding_window_view(train.X, WINDOW) if series else train.X
    return min(_candidates(entry, mean_squared_distance(rows)), key=loss)


def _candidates(entry: Entry, unit: float) -> Iterator[dict[str, float]]:
    for settings in ParameterGrid(entry.grid):
        if "width" in settings:
            settings["sigma2"] = unit * settings.pop("width")
        yield settings
