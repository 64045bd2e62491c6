import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA

from rkm.machines import KernelSVD
from rkm.utils.errors import RKMError


@given(st.integers(2, 20), st.integers(2, 20), st.integers(0, 99))
def test_a_linear_kernel_with_the_pseudo_inverse_is_the_svd(n_rows, n_columns, seed):
    A = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    model = KernelSVD(kernel="linear", compatibility="pinv", center=False).fit(A)
    U, S, Vt = np.linalg.svd(A, full_matrices=False)
    flips = np.sign((model.transform(A) * U).sum(0))
    assert_allclose(model.singular_values_, S, atol=1e-8)
    assert_allclose(model.transform(A), U * S * flips, atol=1e-8)
    assert_allclose(model.transform_columns(A), Vt.T * S * flips, atol=1e-8)


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize(
    ("compatibility", "shape"), [("polar", (20, 7)), ("pinv", (7, 20)), ("identity", (9, 9))]
)
def test_new_rows_and_columns_follow_the_definition(compatibility, shape, as_function, rng, rbf):
    A, rows, columns = (rng.normal(size=s) for s in (shape, (4, shape[1]), (shape[0], 5)))
    given = A, rows, columns
    if compatibility != "identity":
        A, rows, columns = A - A.mean(0), rows - A.mean(0), columns - columns.mean(0)
    # Centring takes one from the rank of a wide table.
    left, values, right = np.linalg.svd(A, full_matrices=False)
    polar = right.T @ np.diag(values > 1e-9) @ left.T
    C = {"polar": polar, "pinv": np.linalg.pinv(A, 1e-9), "identity": np.eye(9)}[compatibility]
    sigma2 = cdist(A @ C, A.T, "sqeuclidean").mean()

    def skewed(x, z):
        return rbf(x, z, sigma2) * (1 + as_function * np.outer(x[:, 0], z[:, 1]))

    model = KernelSVD(3, kernel=skewed if as_function else "rbf", compatibility=compatibility)
    model.fit(given[0])
    G = skewed(A @ C, A.T)
    U, S, Vt = np.linalg.svd(G - G.mean(0) - G.mean(1)[:, None] + G.mean())
    flips = np.sign((model.transform(given[0]) * U[:, :3]).sum(0))
    assert_allclose(model.singular_values_, S[:3])
    for actual, values, vectors in (
        (model.transform(given[1]), skewed(rows @ C, A.T) - G.mean(0), Vt.T),
        (model.transform_columns(given[2]), skewed(A @ C, columns.T).T - G.mean(1), U),
    ):
        expected = (values - values.mean(1, keepdims=True)) @ vectors[:, :3] * flips
        assert_allclose(actual, expected, atol=1e-8)


@given(st.integers(4, 12), st.integers(4, 12), st.sampled_from([1, 100, 1.7e9]), st.integers(0, 99))
def test_the_origin_of_no_column_matters(n_rows, n_columns, distance, seed):
    rng = np.random.default_rng(seed)
    A, new = rng.normal(size=(2, n_rows, n_columns))
    origins = distance * rng.uniform(-1, 1, n_columns)
    near, far = KernelSVD(2).fit(A), KernelSVD(2).fit(A + origins)
    assert_allclose(far.transform(new + origins), near.transform(new), atol=1e-4)
    assert_allclose(far.transform_columns(new + origins), near.transform_columns(new), atol=1e-4)


def test_a_centred_symmetric_kernel_gives_kernel_pca(table, rbf):
    gram = rbf(table[0], table[0], 5)
    model = KernelSVD(5, kernel="precomputed").fit(gram)
    assert_allclose(
        model.singular_values_, KernelPCA(5, kernel="precomputed").fit(gram).eigenvalues_
    )
    assert_allclose(model.transform_columns(gram), model.transform(gram), atol=1e-8)


def test_errors(table):
    with pytest.raises(RKMError, match=r"square table, not shape \(60, 4\)"):
        KernelSVD(compatibility="identity").fit(table[0])
    with pytest.raises(RKMError, match=r"Pass shape \(60, n_columns\)"):
        KernelSVD().fit(table[0]).transform_columns(table[0].T)
