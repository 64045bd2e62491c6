import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.cross_decomposition import CCA
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from rkm.machines import KernelCCA
from rkm.utils.errors import RKMError


def correlations(first, second):
    return [np.corrcoef(a, b)[0, 1] for a, b in zip(first.T, second.T, strict=True)]


def test_linear_kernels_give_classical_cca():
    X, Y = np.hsplit(scale(load_wine().data), [6])
    model = KernelCCA(3, kernel="linear", C=1e8).fit(X, Y)
    assert_allclose(model.correlations_, [0.9029, 0.7302, 0.5167], atol=5e-5)
    assert_allclose(model.correlations_, np.cos(subspace_angles(X, Y))[::-1][:3], atol=1e-8)
    expected = correlations(*CCA(3, tol=1e-12, max_iter=5000).fit_transform(X, Y))
    assert_allclose(correlations(*model.transform(X, Y)), expected, atol=1e-8)
    assert_allclose(model.score(X, Y), np.mean(expected))


def test_scores_solve_the_dual_equations(table, rbf, centre):
    X, Y = np.hsplit(table[0], 2)
    model = KernelCCA(3, C=5, sigma2=(2, 0.5)).fit(X, Y)
    scores, grams = model.transform(X, Y), (centre(rbf(X, X, 2)), centre(rbf(Y, Y, 0.5)))
    # K₂β = ρ(K₁ + κI)α, multiplied by K₁ to stay in its range.
    for gram, own, other in zip(grams, scores, scores[::-1], strict=True):
        assert_allclose(gram @ other, (gram @ own + own / 5) * model.correlations_, atol=1e-8)


def test_score_exposes_overfitting(rng):
    X, Y = rng.normal(size=(2, 400, 5))
    model = KernelCCA(3, C=1e6).fit(X[:60], Y[:60])
    assert model.correlations_.min() > 0.99
    assert abs(model.score(X[60:], Y[60:])) < 0.15


def test_mismatched_views(table):
    X, Y = (pd.DataFrame(view, columns=["a", "b"]) for view in np.hsplit(table[0], 2))
    with pytest.raises(RKMError, match=r"\[60, 59\] rows"):
        KernelCCA().fit(X, Y[1:])
    with pytest.raises(RKMError, match="3 entries for 2 views"):
        KernelCCA(sigma2=[1, 2, 3]).fit(X, Y)
    model = KernelCCA().fit(X, Y)
    with pytest.raises(RKMError, match="y has 1 columns but had 2"):
        model.transform(X, Y["a"])
    with pytest.raises(RKMError, match="same order"):
        model.transform(X, Y[["b", "a"]])
    with pytest.raises(RKMError, match="Pass the second view"):
        model.score(X[:2], None)
    with pytest.raises(RKMError, match="at least two rows"):
        model.score(X[:1], Y[:1])
