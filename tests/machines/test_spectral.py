import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score

from rkm.machines import KernelSpectralClustering
from rkm.utils.errors import RKMError


def test_scores_solve_the_weighted_eigenproblem(table, rbf):
    X, _, new = table
    model = KernelSpectralClustering(4, sigma2=2).fit(X)
    K = rbf(X, X, 2)
    v, scores = 1 / K.sum(1), model._projection(X)
    H = v[:, None] * scores / model.eigenvalues_
    assert_allclose(H.sum(0), 0, atol=1e-8)
    bias = -H.T @ K @ v / v.sum()
    assert_allclose(K @ H + bias, scores, atol=1e-8)

    patterns, counts = np.unique(scores > 0, axis=0, return_counts=True)
    codebook = patterns[np.argsort(-counts, kind="stable")[:4]]
    hamming = ((rbf(new, X, 2) @ H + bias > 0)[:, None] != codebook).sum(2)
    assert np.array_equal(model.predict(new), hamming.argmin(1))
    assert np.array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("sizes", [[30, 5], [40, 9, 20, 3], [100] * 7], ids=str)
def test_disconnected_blobs_have_unit_eigenvalues(sizes):
    X, y = make_blobs(sizes, centers=99 * np.eye(len(sizes)), random_state=0)
    model = KernelSpectralClustering(len(sizes), sigma2=10).fit(X)
    assert_allclose(model.eigenvalues_, np.ones(len(sizes) - 1), atol=1e-8)
    assert adjusted_rand_score(y, model.labels_) == 1


def test_the_default_width_separates_circles():
    X, y = make_circles(500, factor=0.4, noise=0.05, random_state=1)
    assert (
        adjusted_rand_score(y[300:], KernelSpectralClustering().fit(X[:300]).predict(X[300:])) == 1
    )


def test_errors(table):
    X = table[0]
    with pytest.raises(RKMError, match="n_clusters=61 exceeds the 60"):
        KernelSpectralClustering(61).fit(X)
    with pytest.raises(RKMError, match="2 sign pattern"):
        KernelSpectralClustering(3).fit(np.tile(X[:2], (9, 1)))
    with pytest.raises(RKMError, match="goes down to -"):
        KernelSpectralClustering(kernel="linear").fit(X)
    with pytest.raises(RKMError, match="is zero on row 2"):
        KernelSpectralClustering(kernel="precomputed").fit(np.diag([1.0, 1, 0]))
