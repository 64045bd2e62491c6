"""How each task fits a model on one part and scores it on another."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.metrics import adjusted_rand_score, median_absolute_error, root_mean_squared_error
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.machines.datasets import Part, halves
from rkm.machines import MultiViewKernelPCA, RecurrentRKM

WINDOW = 30


def own_score(model: Any, train: Part, test: Part) -> float:
    """Return the model's own score, which is R² or accuracy."""
    return model.fit(*train).score(*test)


def median_error(model: Any, train: Part, test: Part) -> float:
    """Return an error that can choose settings though the validation targets are corrupted."""
    return median_absolute_error(test.y, model.fit(*train).predict(test.X))


def neighbour_accuracy(model: Any, train: Part, test: Part) -> float:
    """Classify the embedding by five nearest neighbours. A multi-view model gets the halves."""
    known, new = (
        halves(part.X) if isinstance(model, MultiViewKernelPCA) else part.X
        for part in (train, test)
    )
    classifier = KNeighborsClassifier(5).fit(model.fit(known).transform(known), train.y)
    return classifier.score(model.transform(new), test.y)


def rand_index(model: Any, train: Part, test: Part) -> float:
    """Score the test rows. A model that cannot assign new rows clusters both parts together."""
    if hasattr(model, "predict"):
        return adjusted_rand_score(test.y, model.fit(train.X).predict(test.X))
    return adjusted_rand_score(
        test.y, model.fit_predict(np.vstack([test.X, train.X]))[: len(test.y)]
    )


def correlation(model: Any, train: Part, test: Part) -> float:
    left, right = model.fit(*halves(train.X)).transform(*halves(test.X))
    return float(np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(left.T, right.T, strict=True)]))


def denoising_error(model: Any, train: Part, test: Part) -> float:
    noisy = test.X + np.random.default_rng(0).normal(0, 0.25, test.X.shape)
    restored = model.fit(train.X).inverse_transform(model.transform(noisy))
    return float(np.mean((restored - test.X) ** 2))


def label_accuracy(model: Any, train: Part, test: Part) -> float:
    """A multi-view model infers the label as a missing one-hot view."""
    if not isinstance(model, MultiViewKernelPCA):
        return own_score(model, train, test)
    _, labels = model.fit([train.X, np.eye(10)[train.y]]).infer([test.X, None])
    return float(np.mean(labels.argmax(1) == test.y))


def forecast_error(model: Any, train: Part, test: Part) -> float:
    """A regressor forecasts as the RKM does, by feeding its predictions back."""
    if isinstance(model, RecurrentRKM):
        return root_mean_squared_error(test.X, model.fit(train.X).forecast(len(test.X)))
    model.fit(sliding_window_view(train.X[:-1], WINDOW), train.X[WINDOW:])
    values = list(train.X[-WINDOW:])
    for _ in test.X:
        values.append(model.predict([values[-WINDOW:]])[0])
    return root_mean_squared_error(test.X, values[WINDOW:])
