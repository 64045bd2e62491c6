"""Each machine's task: its reference settings and pass mark, its peers, and the grids to search.

A grid's "width" is a multiple of the mean squared distance between training rows. A machine and
its peers get the same widths and equally many candidates, unless the peer has nothing to tune.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import decomposition
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.cross_decomposition import CCA
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import HuberRegressor, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

from benchmarks.machines import datasets, scores
from benchmarks.machines.datasets import Part, Split
from rkm import machines

Score = Callable[[Any, Part, Part], float]
Grid = dict[str, Sequence[float]]

WIDTHS = (0.25, 1, 4, 16)
RIDGES: Grid = {"width": WIDTHS, "C": (1, 10, 100)}
ONLY_WIDTHS: Grid = {"width": (0.25, 0.5, 1, 2, 4, 16)}
NARROW_WIDTHS: Grid = {"width": (0.003, 0.01, 0.02, 0.03, 0.1, 0.3)}
LINEAR_RIDGES: Grid = {"C": tuple(np.logspace(-3, 8, 12))}


@dataclass(frozen=True)
class Entry:
    name: str
    build: Callable[..., Any]  # from settings to a model
    reference: Mapping[str, float] = field(default_factory=dict)
    grid: Grid = field(default_factory=dict)
    mark: float | None = None  # the pass mark at the reference settings; None for a peer


@dataclass(frozen=True)
class Task:
    name: str
    metric: str
    data: Callable[[], Split]
    score: Score
    entries: list[Entry]
    criterion: Score | None = None  # an error for choosing settings, where not `score`

    @property
    def is_error(self) -> bool:
        return self.metric.endswith("MSE")


def _ours(
    cls: type, reference: dict, grid: Grid, mark: float, note: str = "", **fixed: Any
) -> Entry:
    return Entry(f"{cls.__name__} {note}".strip(), partial(cls, **fixed), reference, grid, mark)


def _peer(cls: type, reference: dict, grid: Grid, **fixed: Any) -> Entry:
    """A peer that takes our settings: gamma is 1/sigma2, and alpha, where it has one, is 1/C."""

    def build(**settings: float) -> Any:
        if "sigma2" in settings:
            settings["gamma"] = 1 / settings.pop("sigma2")
        if "C" in settings and "alpha" in cls().get_params():
            settings["alpha"] = 1 / settings.pop("C")
        return cls(**fixed, **settings)

    return Entry(f"sklearn {cls.__name__}", build, reference, grid)


def _kpca_peer(count: int, sigma2: float) -> Entry:
    fixed = {"n_components": count, "kernel": "rbf", "eigen_solver": "arpack", "random_state": 0}
    return _peer(decomposition.KernelPCA, {"sigma2": sigma2}, ONLY_WIDTHS, **fixed)


def _supervised() -> Iterator[Task]:
    settings = {"sigma2": 50, "C": 1}
    svr = _peer(SVR, {"sigma2": 50, "C": 100}, {"width": WIDTHS, "C": (10, 100, 1000)})
    grid: Grid = {"width": WIDTHS, "C": (0.1, 1, 10)}
    entries = [_ours(machines.LSSVMRegressor, settings, grid, 0.393), svr]
    yield Task("Diabetes", "R²", datasets.diabetes, scores.own_score, entries)

    robust = _ours(machines.LSSVMRegressor, settings, grid, 0.399, "robust", robust=True)
    huber_grid: Grid = {"epsilon": (1.1, 1.35, 1.7, 2.5), "C": (10, 100, 10_000)}
    entries = [robust, _peer(HuberRegressor, {}, huber_grid, max_iter=1000), svr]
    data = datasets.corrupted_diabetes
    yield Task("Diabetes, corrupted", "R²", data, scores.own_score, entries, scores.median_error)

    for name, data, sigma2, mark in (
        ("Digits", datasets.digits, 10, 0.983),
        ("Breast cancer", datasets.breast_cancer, 30, 0.943),
    ):
        settings = {"sigma2": sigma2, "C": 10}
        entries = [
            _ours(machines.LSSVMClassifier, settings, RIDGES, mark),
            _peer(SVC, settings, RIDGES),
        ]
        yield Task(name, "accuracy", data, scores.own_score, entries)

    def deep(sigma2: float, C: float) -> machines.DeepRKMClassifier:
        return machines.DeepRKMClassifier((20, 15), sigma2=(sigma2, 40 / 300, 30 / 300), C=C)

    settings = {"sigma2": 50, "C": 10}
    entries = [
        Entry("DeepRKMClassifier", deep, settings, RIDGES, 0.960),
        _peer(SVC, settings, RIDGES),
    ]
    yield Task("300 digits", "accuracy", datasets.few_digits, scores.own_score, entries)


def _embeddings() -> Iterator[Task]:
    def on_digits(name: str, entries: list[Entry], data: Callable = datasets.digits) -> Task:
        return Task(name, "5-NN accuracy", data, scores.neighbour_accuracy, entries)

    ours = _ours(machines.KernelPCA, {"sigma2": 50}, ONLY_WIDTHS, 0.968, n_components=20)
    yield on_digits("Digits, 20 components", [ours, _kpca_peer(20, 50)])

    # Its distances, between rows and columns, have a scale of their own.
    def svd(stretch: float) -> machines.KernelSVD:
        default = machines.KernelSVD(1).fit(datasets.digits()[0].X).sigma2_
        assert default is not None
        return machines.KernelSVD(20, sigma2=stretch * default)

    ours = Entry("KernelSVD", svd, {"stretch": 1}, {"stretch": ONLY_WIDTHS["width"]}, 0.903)
    peer = _peer(decomposition.TruncatedSVD, {}, {}, n_components=20, random_state=0)
    yield on_digits("Digits, rows against columns", [ours, peer])

    mixture = partial(_ours, machines.MultiViewKernelPCA, {"sigma2": 10}, ONLY_WIDTHS)
    entries = [
        mixture(mark, f"rho={rho}", n_components=20, rho=rho)
        for rho, mark in ((0, 0.966), (0.5, 0.964), (1, 0.964))
    ]
    yield on_digits("Digit halves", [*entries, _kpca_peer(20, 10)])

    def deep(sigma2: float) -> machines.DeepKernelPCA:
        return machines.DeepKernelPCA((20, 15), sigma2=(sigma2, 40 / 300))

    ours = Entry("DeepKernelPCA", deep, {"sigma2": 50}, ONLY_WIDTHS, 0.920)
    yield on_digits("300 digits, 35 components", [ours, _kpca_peer(35, 50)], datasets.few_digits)

    ours = _ours(machines.KernelCCA, {"sigma2": 10, "C": 10}, RIDGES, 0.880, n_components=5)
    entries = [ours, _peer(CCA, {}, {}, n_components=5, max_iter=5000)]
    yield Task("Digit halves, 5 pairs", "correlation", datasets.digits, scores.correlation, entries)


def _clusterings() -> Iterator[Task]:
    entries = [
        _ours(machines.KernelSpectralClustering, {"sigma2": 0.02}, NARROW_WIDTHS, 0.99),
        _peer(SpectralClustering, {"sigma2": 0.02}, NARROW_WIDTHS, n_clusters=2, random_state=0),
        _peer(KMeans, {}, {}, n_clusters=2, random_state=0),
    ]
    for name, data in ("Circles", datasets.circles), ("Moons", datasets.moons):
        yield Task(name, "adjusted Rand", data, scores.rand_index, entries)


def _generation() -> Iterator[Task]:
    grid: Grid = {"width": WIDTHS, "n_neighbors": (5, 10, 20)}
    ours = _ours(machines.KernelPCA, {"sigma2": 50}, grid, 1.1 * 0.0168, n_components=32)
    peer = _peer(
        decomposition.KernelPCA,
        {"sigma2": 50, "C": 100},
        {"width": WIDTHS, "C": (1, 10, 100)},
        n_components=32,
        kernel="rbf",
        fit_inverse_transform=True,
    )
    yield Task("Noisy digits", "MSE", datasets.digits, scores.denoising_error, [ours, peer])

    grid = {"width": WIDTHS, "n_components": (50, 100, 200)}
    settings = {"sigma2": 10, "n_components": 200}
    ours = _ours(machines.MultiViewKernelPCA, settings, grid, 0.979, kernel=("rbf", "linear"))
    entries = [ours, _peer(SVC, {"sigma2": 10, "C": 10}, RIDGES)]
    yield Task(
        "Digits, label as a view", "accuracy", datasets.digits, scores.label_accuracy, entries
    )


def _forecasts() -> Iterator[Task]:
    def ours(method: str, sizes: tuple[int, ...], mark: float) -> Entry:
        grid: Grid = {"width": WIDTHS, "n_components": sizes}
        reference = {"sigma2": 4, "n_components": sizes[-1]}
        fixed = {"method": method, "window": scores.WINDOW}
        return _ours(machines.RecurrentRKM, reference, grid, mark, method, **fixed)

    grid: Grid = {"width": WIDTHS, "C": (1e6, 1e8, 1e10)}
    entries = [
        ours("multiview", (50, 100, 200), 0.005),
        ours("latent", (10, 25, 50), 0.10),
        _peer(KernelRidge, {"sigma2": 4, "C": 1e6}, grid, kernel="rbf"),
        _peer(Ridge, {}, LINEAR_RIDGES),
    ]
    yield Task(
        "Mackey-Glass, 100 steps", "RMSE", datasets.mackey_glass, scores.forecast_error, entries
    )


def _fixed_size(folder: Path) -> Task:
    def pipeline(sigma2: float, C: float) -> Any:
        features = Nystroem(gamma=1 / sigma2, n_components=500, random_state=0)
        return make_pipeline(features, RidgeClassifier(alpha=1 / C))

    settings = {"sigma2": 100, "C": 100}
    entries = [
        _ours(machines.LSSVMClassifier, settings, RIDGES, 0.840, n_landmarks=500, random_state=0),
        Entry("sklearn Nystroem + RidgeClassifier", pipeline, settings, RIDGES),
        _peer(RidgeClassifier, {}, LINEAR_RIDGES),
    ]
    data = partial(datasets.fashion, folder, 10_000, 2000)
    return Task("Fashion-MNIST, 500 landmarks", "accuracy", data, scores.own_score, entries)


def all_tasks(fashion_folder: Path | None) -> list[Task]:
    tasks = [*_supervised(), *_embeddings(), *_clusterings(), *_generation(), *_forecasts()]
    return [*tasks, _fixed_size(fashion_folder)] if fashion_folder else tasks
