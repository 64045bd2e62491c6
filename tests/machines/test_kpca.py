import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from sklearn import decomposition
from sklearn.datasets import load_digits, load_wine, make_blobs, make_moons, make_swiss_roll
from sklearn.preprocessing import scale

from rkm.machines import KernelPCA, kpca
from rkm.machines.preimage import NeighbourDecoder
from rkm.numerics.subspace import fit_subspace
from rkm.utils.errors import RKMError


@pytest.mark.parametrize("n_rows", [60, 600], ids=["full", "truncated"])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_scores_and_eigenvalues_are_scikit_learn_s(kernel, n_rows, rng):
    X, new = rng.normal(0.3, [1, 0.7, 0.4], (2, n_rows, 3))
    gamma = 1 / 5 if kernel == "rbf" else 1
    peer = decomposition.KernelPCA(6, kernel=kernel, gamma=gamma, eigen_solver="dense")
    model = KernelPCA(6, kernel=kernel, sigma2=5)
    assert_allclose(model.fit_transform(X), peer.fit_transform(X), atol=1e-8)
    assert_allclose(model.transform(new), peer.transform(new), atol=1e-8)
    assert_allclose(model.eigenvalues_, peer.eigenvalues_)


@given(st.sampled_from(["rbf", "linear", "poly"]), st.integers(2, 20), st.integers(0, 99))
def test_integer_weights_equal_repeated_rows(kernel, n_columns, seed):
    rng = np.random.default_rng(seed)
    X, counts = rng.normal(size=(14, n_columns)), np.append(rng.integers(0, 4, 10), [1] * 4)
    weighted = KernelPCA(2, kernel=kernel, degree=2)
    repeated = KernelPCA(2, kernel=kernel, degree=2).fit(X.repeat(counts, axis=0))
    scores = weighted.fit_transform(X, sample_weight=counts)
    assert_allclose(scores, repeated.transform(X), atol=1e-8)
    assert_allclose(weighted.eigenvalues_, repeated.eigenvalues_)


@pytest.mark.parametrize("n_columns", [5, 50], ids=["primal", "dual"])
def test_the_objective_vanishes_and_gen_rkm_finds_the_same_subspace(n_columns, rng):
    X, weights = rng.normal(size=(30, n_columns)), rng.uniform(0.1, 2, 30)
    model = KernelPCA(3, kernel="linear").fit(X, sample_weight=weights)
    values, features = model.eigenvalues_, X - np.average(X, 0, weights)
    H = weights[:, None] * model.transform(X) / np.sqrt(values)
    W = features.T @ H
    J = -np.vdot(features @ W, H) + (H**2 @ values / weights).sum() / 2 + np.vdot(W, W) / 2
    assert abs(J) < 1e-8
    assert_allclose(W.T @ W, np.diag(values), atol=1e-8)
    U = fit_subspace(torch.from_numpy(X), torch.from_numpy(weights), 3).interconnection.numpy()
    assert_allclose(W @ W.T, U @ U.T, atol=1e-8)


def test_rank_is_never_capped_unannounced(table):
    X = np.tile(table[0][:4], (5, 1))
    assert len(KernelPCA().fit(X).eigenvalues_) == 3
    with pytest.raises(RKMError, match=r"n_components=4 is impossible.* rank 3"):
        KernelPCA(4).fit(X)


def test_all_components_and_one_neighbour_return_the_training_rows(table):
    X = table[0]
    model = KernelPCA(59, sigma2=2, n_neighbors=1)
    assert_allclose(model.inverse_transform(model.fit_transform(X)), X, atol=1e-8)


@pytest.mark.parametrize("n_columns", [5, 50], ids=["primal", "dual"])
def test_a_linear_kernel_reconstructs_as_pca(n_columns, rng):
    X, new = rng.normal(2, 1, (2, 30, n_columns))
    model, pca = KernelPCA(3, kernel="linear").fit(X), decomposition.PCA(3).fit(X)
    expected = pca.inverse_transform(pca.transform(new))
    assert_allclose(model.inverse_transform(model.transform(new)), expected, atol=1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "poly"], ids=["dual", "primal"])
def test_a_pre_image_averages_the_most_similar_rows(kernel, table, rbf):
    X, _, new = table
    model = KernelPCA(5, kernel=kernel, sigma2=5, degree=2, n_neighbors=4).fit(X)
    K = rbf(X, X, 5) if kernel == "rbf" else (1 + X @ X.T) ** 2
    c = model.transform(new) / model.eigenvalues_ @ model.transform(X).T
    S = (c + (1 - c.sum(1, keepdims=True)) / 60) @ K
    S[np.sort(S)[:, [-4]] > S] = 0
    expected = S @ X / S.sum(1, keepdims=True)
    assert_allclose(model.inverse_transform(model.transform(new)), expected, atol=1e-8)


def test_with_no_positive_similarity_the_nearest_row_is_used():
    decoder = NeighbourDecoder(np.eye(3), np.array([-3.0, -1, -2]), np.zeros((3, 1)), 2)
    assert np.array_equal(decoder(np.zeros((1, 1))), [[0, 1, 0]])


def test_samples_are_new_seeded_and_follow_the_weights():
    centres = 10 * np.eye(3)
    X, y = make_blobs(150, centers=centres, random_state=0)
    model = KernelPCA(6).fit(X, sample_weight=np.array([3, 1, 0])[y])
    drawn = model.sample(400, random_state=0)
    assert np.array_equal(drawn, model.sample(400, random_state=0))
    assert cdist(drawn, X).min() > 0
    assert cdist(drawn, centres).min(1).max() < 4
    shares = np.bincount(cdist(drawn[:200], centres).argmin(1), minlength=3) / 200
    assert_allclose(shares, [0.75, 0.25, 0], atol=0.08)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("kind", ["scattered", "clumped", "sentinel"])
def test_robust_fits_reject_the_outliers(kind, kernel, rng):
    plane = rng.normal(size=(2, 8))
    X = 2 * rng.normal(size=(300, 2)) @ plane + rng.normal(0, 0.3, (300, 8))
    X[:45] = {
        "scattered": rng.uniform(-15, 15, (45, 8)),
        "clumped": rng.normal(8, 0.1, (45, 8)),
        "sentinel": -9999,
    }[kind]
    model = KernelPCA(2, kernel=kernel, robust=True).fit(X)
    assert not model.weights_[:45].any()
    assert model.weights_[45:].mean() > 0.93
    assert np.abs(model.sample(50, random_state=0)).max() < 2 * np.abs(X[45:]).max()
    if kernel == "linear":
        axes = model.inverse_transform(np.eye(2)) - model.inverse_transform(np.zeros((2, 2)))
        assert subspace_angles(axes.T, plane.T).max() < 0.05
        assert subspace_angles(decomposition.PCA(2).fit(X).components_.T, plane.T).max() > 0.3


SHAPES = {
    "blobs": lambda: make_blobs(240, 4, centers=6, random_state=2)[0],
    "moons": lambda: make_moons(240, noise=0.06, random_state=2)[0],
    "roll": lambda: make_swiss_roll(240, noise=0.3, random_state=2)[0],
    "wine": lambda: scale(load_wine().data),
    "digits": lambda: load_digits().data[:240],
    "repeats": lambda: np.random.default_rng(2).integers(0, 3, (240, 3)).astype(float),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_robust_fits_keep_clean_rows_of_any_shape(shape, kernel, rng):
    X = SHAPES[shape]()
    model = KernelPCA(4, kernel=kernel, robust=True)
    assert model.fit(X).weights_.mean() > 0.95
    radius = np.sqrt(X.var(0).sum())
    directions = rng.normal(size=(11, X.shape[1]))
    places = X.mean(0) + 5 * radius * directions / np.linalg.norm(directions, axis=1)[:, None]
    outliers = np.vstack([places, places[0] + rng.normal(0, 0.01 * radius, (20, X.shape[1]))])
    weights = model.fit(np.vstack([outliers, X])).weights_
    assert not weights[:31].any()
    assert weights[31:].mean() > 0.95


@pytest.mark.parametrize("radial", [True, False])
def test_a_precomputed_kernel_rejects_the_rows_that_their_distances_do(radial, rbf, rng):
    X = rng.normal(size=(100, 3))
    X[:10] *= 8
    gram = rbf(X, X, 20) if radial else X @ X.T
    weights = KernelPCA(2, kernel="precomputed", robust=True).fit(gram).weights_
    assert np.array_equal(weights, KernelPCA(2, robust=True).fit(X).weights_)
    assert weights[:10].sum() <= 1


def test_errors(table, rbf, monkeypatch):
    X = table[0]
    with pytest.raises(RKMError, match="Set n_components"):
        KernelPCA(kernel="linear", robust=True).fit(X)
    with pytest.raises(RKMError, match="most rows are equal"):
        KernelPCA(2, robust=True).fit(X[np.arange(60).clip(min=40)])
    with pytest.raises(RKMError, match=r"50 components from support_fraction=0\.75 of 60 samples"):
        KernelPCA(50, kernel="linear", robust=True).fit(np.eye(60) + X[:, :1])
    monkeypatch.setattr(kpca, "distance_inliers", lambda *_: np.arange(60) < 50)
    with pytest.raises(RKMError, match=r"kept 50 of 60 rows\. n_components=2 is impossible"):
        KernelPCA(2, robust=True).fit(X[np.repeat([0, 1, 2], [25, 25, 10])])
    model = KernelPCA(2).fit(X)
    with pytest.raises(RKMError, match="4 columns for 2 components"):
        model.inverse_transform(X)
    with pytest.raises(RKMError, match="n_samples=0"):
        model.sample(0)
    with pytest.raises(RKMError, match="n_modes=61 exceeds"):
        model.sample(n_modes=61)
    assert not hasattr(KernelPCA(kernel="precomputed").fit(rbf(X, X, 5)), "inverse_transform")
