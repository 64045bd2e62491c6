import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA, KernelPCA

from rkm.machines import LSSVMRegressor, MultiViewKernelPCA
from rkm.utils.errors import RKMError


@pytest.mark.parametrize("n_columns", [4, 30], ids=["primal", "dual"])
@pytest.mark.parametrize("count", [3, 6])
def test_linear_views_give_pca_and_least_squares_inference(n_columns, count, rng, same_up_to_sign):
    A, B, new = (rng.normal(1, 1, shape) for shape in ((25, n_columns), (25, 5), (7, n_columns)))
    model = MultiViewKernelPCA(count, kernel="linear", eta=(2, 0.5)).fit([A, B])
    scores = model.transform([A, B])
    same_up_to_sign(scores, PCA(count).fit_transform(np.hstack([A / 2**0.5, B / 0.5**0.5])))

    # With four columns and six units, this is the solution of least norm.
    H = scores / np.sqrt(model.eigenvalues_)
    h = np.linalg.lstsq((A - A.mean(0)).T @ H, (new - A.mean(0)).T, rcond=None)[0].T
    assert_allclose(model.transform([new, None]), h * np.sqrt(model.eigenvalues_), atol=1e-8)
    given, inferred = model.infer([new, None])
    assert np.array_equal(given, new)
    assert_allclose(inferred, B.mean(0) + h @ H.T @ (B - B.mean(0)), atol=1e-8)


@pytest.mark.parametrize("rho", [0, 0.4])
def test_two_of_three_views(rho, rng, rbf, centre):
    A, B, C = rng.normal(size=(3, 30, 2))
    model = MultiViewKernelPCA(6, sigma2=(1, 2, 3), eta=(1, 1, 2), rho=rho)
    H = model.fit_transform([A, B, C]) / np.sqrt(model.eigenvalues_)
    first, third = rbf(A, A, 1), rbf(C, C, 3) / 2
    K = centre((1 - rho) * (first + third) + rho * first * third)
    expected = np.linalg.solve(H.T @ K @ H, H.T @ K).T * np.sqrt(model.eigenvalues_)
    assert_allclose(model.transform([A, None, C]), expected, atol=1e-8)


def test_a_nonlinear_view_is_recovered_from_its_partner(rng):
    A, B = rng.normal(size=(2, 20, 3))
    model = MultiViewKernelPCA(19, sigma2=2, n_neighbors=1).fit([A, B])
    assert_allclose(model.infer([None, B])[0], A, atol=1e-8)


def test_with_all_components_and_a_ridge_inference_is_the_lssvm(table):
    X, y, new = table
    model = MultiViewKernelPCA(59, C=3, kernel=("rbf", "linear"), sigma2=2).fit([X, y])
    expected = LSSVMRegressor(C=3, sigma2=2).fit(X, y).predict(new)
    assert_allclose(model.infer([new, None])[1][:, 0], expected, atol=1e-8)


@pytest.mark.parametrize("rho", [0.3, 1])
def test_the_mixture_is_pca_with_the_explicit_tensor(rho, rng, same_up_to_sign):
    A, B = rng.normal(1, 1, (40, 3)), rng.normal(-1, 1, (40, 2))
    tensor = np.einsum("ni,nj->nij", A, B).reshape(40, -1)
    features = np.hstack([np.hstack([A, B]) * (1 - rho) ** 0.5, tensor * rho**0.5])
    model = MultiViewKernelPCA(4, kernel="linear", rho=rho).fit([A[:30], B[:30]])
    same_up_to_sign(model.transform([A, B]), PCA(4).fit(features[:30]).transform(features))


def test_a_product_of_rbf_kernels_is_that_of_the_concatenation(table):
    X, _, new = table
    model = MultiViewKernelPCA(4, sigma2=5, rho=1).fit(np.hsplit(X, 2))
    expected = KernelPCA(4, kernel="rbf", gamma=1 / 5).fit(X).transform(new)
    assert_allclose(model.transform(np.hsplit(new, 2)), expected, atol=1e-8)


def test_mismatched_views(table):
    X, y, new = table
    for views, message in (
        (X, "came as one ndarray"),
        ([X], "two or more views"),
        ([X, y, None], "none missing"),
        ([X, new], r"\[60, 15\] rows"),
    ):
        with pytest.raises(RKMError, match=message):
            MultiViewKernelPCA().fit(views)
    model = MultiViewKernelPCA(2, kernel=("precomputed", "rbf")).fit([X @ X.T, X])
    for views, message in (
        ([X], "has 1 views"),
        ([None, None], "0 of them present"),
        ([None, y], "view 1 has 1 columns but had 4"),
        ([X @ X.T, new], r"\[60, 15\] rows"),
        ([None, X], "no rows to infer it"),
    ):
        with pytest.raises(RKMError, match=message):
            model.infer(views)
