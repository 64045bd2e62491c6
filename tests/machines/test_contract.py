"""What every machine promises, whatever it computes."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from rkm import machines
from rkm.machines import (
    DeepKernelPCA,
    DeepRKMClassifier,
    KernelCCA,
    KernelPCA,
    KernelSpectralClustering,
    KernelSVD,
    LSSVMClassifier,
    LSSVMRegressor,
    MultiViewKernelPCA,
    RecurrentRKM,
    linalg,
)
from rkm.utils.errors import RKMError

ON_ONE_TABLE = [
    LSSVMRegressor(),
    LSSVMClassifier(),
    KernelPCA(),
    KernelSpectralClustering(),
    KernelCCA(),
    KernelSVD(),
    DeepKernelPCA(max_iter=2),
    DeepRKMClassifier(max_iter=2),
]
ALL = [*ON_ONE_TABLE, MultiViewKernelPCA(), RecurrentRKM()]

REPEATS = "check_sample_weight_equivalence_on_dense_data"
CONTRACTS = [(model, {}) for model in ON_ONE_TABLE] + [
    (LSSVMRegressor(robust=True), {}),
    (LSSVMClassifier(robust=True, kernel="linear"), {}),
    (KernelPCA(kernel="precomputed"), {}),
    (KernelPCA(1, robust=True), {}),
    (
        LSSVMClassifier(n_landmarks=5, random_state=0),
        {REPEATS: "repeating rows changes which of them are drawn as landmarks"},
    ),
]


def name(model):
    return type(model).__name__


def fit(model, rows, targets):
    if isinstance(model, MultiViewKernelPCA):
        return model.fit([rows, targets])
    if isinstance(model, RecurrentRKM):
        return model.fit(rows)
    return model.fit(rows, targets > np.median(targets) if is_classifier(model) else targets)


def output(model, rows):
    if isinstance(model, MultiViewKernelPCA):
        return model.infer([rows, None])[1]
    if isinstance(model, RecurrentRKM):
        return model.forecast(3)
    method = next(m for m in ("decision_function", "transform", "predict") if hasattr(model, m))
    return getattr(model, method)(rows)


def few(model):
    """A copy that stays away from components at the level of rounding noise."""
    return clone(model).set_params(**dict.fromkeys({"n_components"} & set(model.get_params()), 1))


def test_the_public_names_are_the_ones_under_contract():
    assert sorted(machines.__all__) == sorted(map(name, ALL))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("model", "exempt"), CONTRACTS, ids=[repr(m) for m, _ in CONTRACTS])
def test_scikit_learn_s_checks(model, exempt):
    results = check_estimator(model, expected_failed_checks=exempt, on_skip=None)
    assert {r["check_name"] for r in results if r["status"] == "xfail"} == set(exempt)
    if model.kernel != "precomputed":
        check_dataframe_column_names_consistency(name(model), model)


@pytest.mark.parametrize("model", ON_ONE_TABLE, ids=name)
def test_grid_search_over_a_pipeline_with_pandas_and_string_labels(model):
    iris = load_iris(as_frame=True)
    X, y = iris.data, pd.Series(iris.target_names[iris.target])
    steps, scoring = [("scale", StandardScaler()), ("machine", clone(model))], None
    if is_regressor(model) or isinstance(model, KernelCCA):
        X, y = X.iloc[:, :3], X.iloc[:, 3]
    elif isinstance(model, KernelSpectralClustering):
        y, scoring = y == "setosa", "adjusted_rand_score"
    elif not is_classifier(model):
        steps.append(("classify", KNeighborsClassifier()))
    pipeline = Pipeline(steps).set_output(transform="pandas")
    grid, folds = {"machine__sigma2": [None, 8]}, KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, grid, scoring=scoring, cv=folds, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.8
    if is_classifier(search):
        assert set(search.predict(X)) == set(iris.target_names)


@pytest.mark.parametrize("model", ALL, ids=name)
@pytest.mark.parametrize(
    ("named", "function"),
    [
        ({"kernel": "linear"}, lambda x, z: x @ z.T),
        ({"kernel": "poly", "degree": 2, "coef0": 0.5}, lambda x, z: (0.5 + x @ z.T) ** 2),
    ],
    ids=["linear", "poly"],
)
def test_primal_equals_dual(model, named, function, table):
    """A named kernel with few features is solved in the primal, and a function never is."""
    rows, targets, new = map(np.abs, table)
    model = few(model)
    if isinstance(model, RecurrentRKM):
        model.set_params(window=1)
    primal, dual = clone(model).set_params(**named), clone(model).set_params(kernel=function)
    if isinstance(model, MultiViewKernelPCA):  # only the name "linear" decodes exactly
        primal.set_params(kernel=(named["kernel"], "linear"))
        dual.set_params(kernel=(function, "linear"))
    expected = output(fit(dual, rows, targets), new)
    assert np.ptp(expected) > 0
    assert_allclose(output(fit(primal, rows, targets), new), expected, atol=1e-8)


@pytest.mark.parametrize(
    "model", [m for m in ALL if not isinstance(m, KernelSVD | RecurrentRKM)], ids=name
)
def test_precomputed_equals_named(model, table, rbf):
    rows, targets, new = table
    two_views = isinstance(model, KernelCCA | MultiViewKernelPCA)
    named, given = (
        few(model).set_params(kernel=(kind, "linear") if two_views else kind, sigma2=5)
        for kind in ("rbf", "precomputed")
    )
    gram = rbf(rows, rows, 5)
    actual = output(fit(given, gram, targets), rbf(new, rows, 5))
    assert_allclose(actual, output(fit(named, rows, targets), new), atol=1e-8)
    assert np.array_equal(gram, rbf(rows, rows, 5))
    with pytest.raises(RKMError, match=r"square .* not shape \(60, 4\)"):
        fit(given, rows, targets)
    with pytest.raises(RKMError, match="not symmetric"):
        fit(given, np.triu(gram), targets)


def test_cross_validation_cuts_a_precomputed_kernel_both_ways(table, rbf):
    rows, targets, _ = table
    given = cross_val_predict(LSSVMRegressor(kernel="precomputed"), rbf(rows, rows, 5), targets)
    assert_allclose(given, cross_val_predict(LSSVMRegressor(sigma2=5), rows, targets))


@pytest.mark.parametrize("model", ALL, ids=name)
def test_a_fitted_model_stands_alone(model, table):
    rows, targets, new = table
    with pytest.raises(NotFittedError):
        output(clone(model), new)
    model = fit(clone(model), rows, targets)
    expected = output(model, new)
    rows[:], targets[:] = 0, 0
    assert_allclose(output(model, new), expected, atol=1e-12)
    assert_allclose(output(pickle.loads(pickle.dumps(model)), new), expected, atol=1e-9)


@pytest.mark.parametrize("model", ALL, ids=name)
def test_chunking_changes_nothing(model, table, monkeypatch):
    rows, targets, new = table
    expected = output(fit(few(model), rows, targets), new)
    monkeypatch.setattr(linalg, "CHUNK_VALUES", 1)
    monkeypatch.setattr(linalg, "MIN_CHUNK_ROWS", 7)
    assert_allclose(output(fit(few(model), rows, targets), new), expected, atol=1e-8)


@pytest.mark.parametrize("model", [m for m in ALL if not isinstance(m, RecurrentRKM)], ids=name)
def test_the_default_width_frees_a_model_from_units_and_origin(model, table):
    rows, targets, new = table
    moved = fit(few(model), rows * 1e3 + 1e10, targets)
    expected = output(fit(few(model), rows, targets), new)
    assert_allclose(output(moved, new * 1e3 + 1e10), expected, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        *(model for model in ALL if not isinstance(model, KernelSpectralClustering)),
        LSSVMRegressor(robust=True),
        LSSVMRegressor(n_landmarks=20, random_state=0),
        KernelPCA(robust=True),
    ],
    ids=repr,
)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_timestamps_for_values_change_nothing(model, kernel, table):
    rows, targets, new = ((part + 1.7e9) - 1.7e9 for part in table)
    targets[:3] += 5
    model = few(model).set_params(kernel=kernel)
    expected = output(fit(clone(model), rows, targets), new)
    moved = output(fit(model, rows + 1.7e9, targets + 1.7e9), new + 1.7e9)
    follows = isinstance(model, LSSVMRegressor | MultiViewKernelPCA | RecurrentRKM)
    assert_allclose(moved - 1.7e9 * follows, expected, atol=1e-3)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"kernel": "linear"},
        {"compatibility": "pinv"},
        {"compatibility": "identity"},
        {"compatibility": "identity", "kernel": "linear"},
        {"compatibility": "pinv", "kernel": "linear"},
        {"kernel": "precomputed"},
    ],
    ids=str,
)
def test_a_kernel_svd_ignores_a_shift_or_says_that_it_cannot(parameters, rng):
    square = rng.normal(size=(30, 30))
    near, far = (KernelSVD(3, **parameters).fit(square + shift) for shift in (0, 1.7e9))
    assert_allclose(far.transform(square + 1.7e9), near.transform(square), atol=1e-4)
    assert_allclose(
        far.transform_columns(square + 1.7e9), near.transform_columns(square), atol=1e-4
    )
    with pytest.raises(RKMError, match="Subtract their mean"):
        KernelSVD(3, center=False).fit(square[:, :8] + 1.7e9)


@pytest.mark.parametrize("model", ALL, ids=name)
def test_a_problem_too_large_is_refused_before_it_is_built(model, rng, monkeypatch):
    monkeypatch.setattr("rkm.utils.memory.available_bytes", lambda: 10**6)
    rows = rng.normal(size=(20_000, 2))
    tracemalloc.start()
    try:
        with pytest.raises(RKMError, match=r"needs [\d.,]+ GB .* (20,000|19,980) × .* (Set|Fit) "):
            fit(clone(model), rows, rows[:, 0])
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("model", ALL, ids=name)
def test_bad_input_is_named(model, table):
    rows, targets, _ = table
    for parameter in set(model.get_params()) - {"random_state"}:
        for value in ("wrong", np.nan, []):
            with pytest.raises(RKMError, match=f"{parameter}=.* is not valid. Pass"):
                fit(clone(model).set_params(**{parameter: value}), rows, targets)
    if "n_components" in model.get_params():
        with pytest.raises(RKMError, match=r"n_components=60 is impossible.* to \d+ or less"):
            fit(clone(model).set_params(n_components=60), rows, targets)
        with pytest.raises(RKMError, match="no component to find"):
            fit(clone(model), np.full_like(rows, 0.1), targets * is_classifier(model))
    rows[3, 1] = np.nan
    with pytest.raises(ValueError, match="contains NaN"):
        fit(clone(model), rows, targets)
