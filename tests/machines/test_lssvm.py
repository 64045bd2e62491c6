import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_wine, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.preprocessing import KernelCenterer, scale

from benchmarks.machines.datasets import corrupted_diabetes
from rkm.machines import LSSVMClassifier, LSSVMRegressor, linalg, lssvm
from rkm.machines.outliers import weighted_median
from rkm.utils.errors import RKMError


def bordered(matrix, border):
    return np.block([[matrix, border[:, None]], [border, 0]])


def test_regression_is_kernel_ridge_on_the_centred_problem(table, rbf):
    X, y, new = table
    centerer = KernelCenterer().fit(rbf(X, X, 5))
    ridge = KernelRidge(1 / 7, kernel="precomputed")
    ridge.fit(centerer.transform(rbf(X, X, 5)), y - y.mean())
    expected = ridge.predict(centerer.transform(rbf(new, X, 5))) + y.mean()
    assert_allclose(LSSVMRegressor(C=7, sigma2=5).fit(X, y).predict(new), expected, atol=1e-8)


@given(st.integers(3, 25), st.integers(1, 25), st.sampled_from([0.01, 1, 100]), st.integers(0, 99))
def test_a_linear_kernel_is_weighted_ridge_in_primal_and_dual(n_rows, n_columns, C, seed):
    rng = np.random.default_rng(seed)
    X, new = rng.normal(2, 1, (2, n_rows, n_columns))
    y, weights = rng.normal(size=(n_rows, 2)), rng.uniform(0.1, 3, n_rows)
    weights[0] = 0
    model = LSSVMRegressor(kernel="linear", C=C).fit(X, y, weights)
    ridge = Ridge(1 / C).fit(X, y, weights)
    assert_allclose(model.predict(new), ridge.predict(new), atol=1e-8)
    assert_allclose(model.intercept_, ridge.intercept_, atol=1e-8)
    assert_allclose(model.dual_coef_.T @ X, ridge.coef_, atol=1e-8)


def test_the_solution_and_its_loo_residuals_follow_the_bordered_system(table, rbf):
    X, y, _ = table
    inverse = np.linalg.inv(bordered(rbf(X, X, 5) + np.eye(60) / 7, np.ones(60)))
    *alpha, intercept = inverse @ np.append(y, 0)
    model = LSSVMRegressor(C=7, sigma2=5)
    assert_allclose(model.loo_residuals(X, y), alpha / inverse.diagonal()[:60], atol=1e-8)
    assert not hasattr(model, "n_features_in_")
    assert_allclose(model.fit(X, y).dual_coef_, alpha, atol=1e-8)
    assert_allclose(model.intercept_, intercept)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_loo_residuals_equal_refitting(kernel, table, rng):
    X, y, weights = table[0][:20], np.arange(20) % 3, rng.integers(0, 4, 20)
    model = LSSVMClassifier(kernel=kernel, C=3, sigma2=5)
    refitted = [
        clone(model).fit(X[rest], y[rest], weights[rest]).decision_function(X[~rest])[0]
        for rest in ~np.eye(20, dtype=bool)
    ]
    expected = 2 * np.eye(3)[y] - 1 - refitted
    assert_allclose(model.loo_residuals(X, y, weights), expected, atol=1e-8)


def test_the_classifier_s_own_dual_agrees(table, rbf):
    X, y, new = table
    y = np.where(y > np.median(y), 1.0, -1.0)
    system = bordered(rbf(X, X, 5) * np.outer(y, y) + np.eye(60) / 7, y)
    *a, b = np.linalg.solve(system, np.append(np.ones(60), 0))
    model = LSSVMClassifier(C=7, sigma2=5).fit(X, y)
    assert_allclose(model.decision_function(new), rbf(new, X, 5) @ (a * y) + b, atol=1e-8)


@pytest.mark.parametrize("labels", [["b", "a", "a"], ["b", "c", "a"]])
def test_a_linear_classifier_is_the_ridge_classifier(labels):
    X, y = load_wine(return_X_y=True)
    X, y = scale(X), np.array(labels)[y]
    model, ridge = LSSVMClassifier(kernel="linear", C=4).fit(X, y), RidgeClassifier(1 / 4).fit(X, y)
    assert_allclose(model.decision_function(X), ridge.decision_function(X), atol=1e-8)
    assert np.array_equal(model.predict(X), ridge.predict(X))


def test_robust_regression_rejects_exactly_the_corrupted_rows():
    train, _ = corrupted_diabetes()
    model = LSSVMRegressor(sigma2=50, robust=True).fit(*train)
    assert np.array_equal(np.flatnonzero(model.weights_ < 0.01), np.arange(0, 309, 10))


def test_the_robust_fit_is_ridge_under_its_own_weights(table):
    X, y, new = table
    y[:5] += 1e4  # enough to move the first fit's intercept away from every row
    model = LSSVMRegressor(kernel="linear", robust=True).fit(X, y)
    ridge = Ridge(1).fit(X, y, model.weights_)
    assert_allclose(model.predict(new), ridge.predict(new), atol=1e-8)
    errors = y - ridge.predict(X)
    errors = np.abs(errors - np.median(errors))
    expected = np.clip((3 - errors / (1.4826 * np.median(errors))) / 0.5, 1e-4, 1)
    assert_allclose(model.weights_, expected, atol=1e-4)
    assert model.weights_[:5].max() == 1e-4


@pytest.mark.parametrize("constant", [0, 0.3])
def test_a_perfect_fit_keeps_every_row(constant, table):
    model = LSSVMRegressor(robust=True).fit(table[0], np.full(60, constant))
    assert np.array_equal(model.weights_, np.ones(60))


def test_unsettled_weights_are_reported(monkeypatch):
    monkeypatch.setattr(lssvm, "MAX_ROUNDS", 1)
    with pytest.warns(ConvergenceWarning, match="still moved"):
        LSSVMRegressor(robust=True).fit(*corrupted_diabetes()[0])


@pytest.mark.parametrize("sizes", [[150, 15], [80, 80, 15]])
def test_the_robust_classifier_rejects_wrong_labels_and_not_the_rare_class(sizes):
    X, y = make_blobs(sizes, centers=8 * np.eye(3)[: len(sizes)], random_state=0)
    wrong = np.flatnonzero(y == 0)[:4]
    y[wrong] = 1
    model = LSSVMClassifier(robust=True).fit(X, y)
    assert np.array_equal(np.flatnonzero(model.weights_ < 0.5), wrong)


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 3)), max_size=9))
def test_the_weighted_median_is_that_of_repeated_values(pairs):
    values, counts = np.array([(0, 1), *pairs]).T
    assert weighted_median(values, counts) == np.median(values.repeat(counts))


def test_all_rows_as_landmarks_give_the_exact_model(table):
    X, y, new = table
    exact, fixed = LSSVMRegressor(sigma2=2), LSSVMRegressor(sigma2=2, n_landmarks=60)
    assert_allclose(fixed.fit(X, y).predict(new), exact.fit(X, y).predict(new), atol=1e-8)
    assert_allclose(fixed.loo_residuals(X, y), exact.loo_residuals(X, y), atol=1e-8)


@pytest.mark.parametrize("selection", ["uniform", "entropy"])
def test_landmarks_give_nystroem_and_ridge(selection, table, rbf):
    X, y, new = table
    model = LSSVMRegressor(
        C=7, sigma2=5, n_landmarks=12, landmark_selection=selection, random_state=0
    ).fit(X, y)
    features = Nystroem(gamma=1 / 5, n_components=12).fit(X[model.landmarks_]).transform
    expected = Ridge(1 / 7).fit(features(X), y).predict(features(new))
    assert_allclose(model.predict(new), expected, atol=1e-8)
    model.set_params(kernel="precomputed").fit(rbf(X, X, 5), y)
    assert_allclose(model.predict(rbf(new, X, 5)), expected, atol=1e-8)


def test_entropy_selection_finds_the_rare_clusters():
    X, y = make_blobs([170, 10, 10, 10], centers=9 * np.eye(4), random_state=0)
    model = LSSVMClassifier(n_landmarks=16, landmark_selection="entropy", random_state=0).fit(X, y)
    assert len(set(model.landmarks_)) == 16
    assert np.sum(y[model.landmarks_] > 0) >= 7  # a uniform draw expects 2.4


def test_landmarks_never_hold_all_the_features(rng):
    X = rng.normal(size=(100_000, 2))
    tracemalloc.start()
    model = LSSVMRegressor(sigma2=0.5, n_landmarks=150, random_state=0).fit(X, X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 150 * 8
    assert model.score(X[:500], X[:500, 0]) > 0.8


@pytest.mark.parametrize("kernel", ["rbf", "poly"], ids=["dual", "primal"])
def test_the_route_for_large_matrices_agrees(kernel, table, monkeypatch):
    X, y, _ = table
    expected = LSSVMRegressor(kernel=kernel).loo_residuals(X, y)
    monkeypatch.setattr(linalg, "MAX_OPENBLAS_SIZE", 0)
    assert_allclose(LSSVMRegressor(kernel=kernel).loo_residuals(X, y), expected, atol=1e-8)
    with pytest.raises(RKMError, match="not positive definite"):
        LSSVMRegressor(kernel=lambda x, z: -x @ z.T).fit(X, y)


def test_errors(table):
    X, y, _ = table
    with pytest.raises(RKMError, match="n_landmarks=61 exceeds the 60"):
        LSSVMRegressor(n_landmarks=61).fit(X, y)
    with pytest.raises(RKMError, match="No weight may be negative"):
        LSSVMRegressor().fit(X, y, X[:, 0])
    with pytest.raises(RKMError, match="positive semi-definite kernel"):
        LSSVMRegressor(kernel=lambda x, z: -x @ z.T).fit(X, y)
    with pytest.raises(RKMError, match="nothing to fit"):
        LSSVMRegressor().loo_residuals(X[:1], y[:1])
