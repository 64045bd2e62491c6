"""Disentanglement, completeness and informativeness (DCI; Eastwood and Williams, 2018)."""

import numpy as np
from scipy.stats import entropy
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

from rkm.utils.errors import RKMError

# The regressors' settings are fixed, so that all methods are scored alike.
LASSO_ALPHA = 0.02
TREES = 10
DEPTH = 10
TRAINING_SHARE = 0.8  # No setting needs validating, so all the other rows are held out.
MIN_ROWS = 10


def dci(codes: np.ndarray, factors: np.ndarray, seed: int) -> dict[str, float]:
    """Score how well regressors read the factors, (N, K), from the codes, (N, L).

    Disentanglement and completeness lie in [0, 1], and higher is better. Informativeness is the
    held-out error in deviations of the factor: 0 is perfect, and predicting the mean gives 1.
    A factor that does not vary is left out.
    """
    _check(codes, factors)
    order = np.random.default_rng(seed).permutation(len(codes))
    train, test = np.split(order, [int(TRAINING_SHARE * len(order))])
    varies = (np.ptp(factors[train], axis=0) > 0) & (np.ptp(factors[test], axis=0) > 0)
    if not varies.any():
        raise RKMError("DCI needs a factor that varies, and none does. Give more varied images.")
    x, y = (
        StandardScaler().fit(columns[train]).transform(columns)
        for columns in (codes.astype(float), factors[:, varies].astype(float))
    )
    lassos = [Lasso(LASSO_ALPHA).fit(x[train], target) for target in y[train].T]
    forests = [
        RandomForestRegressor(TREES, max_depth=DEPTH, random_state=seed).fit(x[train], target)
        for target in y[train].T
    ]
    scores = {}
    for name, regressors, importances in (
        ("lasso", lassos, [np.abs(lasso.coef_) for lasso in lassos]),
        ("forest", forests, [forest.feature_importances_ for forest in forests]),
    ):
        importance = np.column_stack(importances)
        errors = np.column_stack([each.predict(x[test]) for each in regressors]) - y[test]
        relative = np.sqrt(np.square(errors).mean(0)) / y[test].std(0)
        scores[f"dci_{name}_disentanglement"] = disentanglement(importance)
        scores[f"dci_{name}_completeness"] = completeness(importance)
        scores[f"dci_{name}_informativeness"] = float(relative.mean())
    return scores


def disentanglement(importance: np.ndarray) -> float:
    """Return how far each code (a row) serves one factor, weighted by the code's importance."""
    totals = importance.sum(1)
    return float(np.average(_concentration(importance), weights=totals)) if totals.any() else 0.0


def completeness(importance: np.ndarray) -> float:
    """Return how far each factor (a column) is read from one code, as a plain mean."""
    return float(_concentration(importance.T).mean())


def _concentration(rows: np.ndarray) -> np.ndarray:
    """Return 1 − each row's entropy, in the base of its length. A row of zeros scores 0."""
    used = rows.any(1)
    scores = np.zeros(len(rows))
    scores[used] = 1 - entropy(rows[used], base=max(2, rows.shape[1]), axis=1)
    return scores.clip(0, 1)


def _check(codes: np.ndarray, factors: np.ndarray) -> None:
    if codes.ndim != 2 or factors.ndim != 2 or not MIN_ROWS <= len(codes) == len(factors):
        raise RKMError(
            f"DCI got codes of shape {codes.shape} and factors of shape {factors.shape}. "
            f"Give two matrices with one row for each image, and at least {MIN_ROWS} images."
        )
    if not (np.isfinite(codes).all() and np.isfinite(factors).all()):
        raise RKMError("DCI got a NaN or an infinity. If training diverged, lower its rate.")
