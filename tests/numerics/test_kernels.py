import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from rkm.numerics.kernels import Kernel, mean_squared_distance, neighbour_squared_distance
from rkm.utils.errors import RKMError

X, Z = np.random.default_rng(0).normal(size=(2, 12, 3))
# Each kernel as it is defined, in torch for the sake of its gradients.
DEFINITIONS = [
    (Kernel("linear"), lambda x, z: x @ z.T),
    (Kernel("polynomial", degree=3, coef0=0.5), lambda x, z: (0.5 + x @ z.T) ** 3),
    (Kernel("rbf", 2.5), lambda x, z: (-(x[:, None] - z).square().sum(2) / 2.5).exp()),
]


@pytest.mark.parametrize(("kernel", "definition"), DEFINITIONS)
def test_values_and_gradients_follow_the_definition(kernel, definition):
    rows, factor = torch.tensor(X, requires_grad=True), torch.tensor(Z)
    assert_allclose(kernel(X, Z), definition(rows, factor).detach())
    (factor.T @ definition(rows, rows) @ factor).trace().backward()
    assert_allclose(kernel.gradient(X, kernel(X, X), Z), rows.grad)


@given(st.integers(1, 4), st.sampled_from([0, 0.3, 2]), st.integers(1, 3))
def test_polynomial_features_reproduce_the_kernel(degree, coef0, columns):
    kernel, rows = Kernel("poly", degree=degree, coef0=coef0), X[:, :columns]
    features = kernel.features(rows)
    assert features.shape[1] == kernel.dimension(columns)
    assert_allclose(features @ features.T, (coef0 + rows @ rows.T) ** degree, atol=1e-10)


def test_a_function_s_result_is_copied_and_checked():
    stored = X @ Z.T
    assert not np.shares_memory(Kernel(lambda x, z: stored)(X, Z), stored)
    with pytest.raises(RKMError, match=r"shape \(\) for tables of 12 and 12"):
        Kernel(lambda x, z: (x * z).sum())(X, Z)
    with pytest.raises(RKMError, match="NaN or infinity"):
        Kernel(lambda x, z: stored * np.nan)(X, Z)


def test_overflow_is_an_error():
    kernel = Kernel("poly", degree=4)
    with pytest.raises(RKMError, match="lower degree"):
        kernel(X * 1e90, Z)
    with pytest.raises(RKMError, match="lower degree"):
        kernel.features(np.abs(X) * 1e90)


def test_default_widths():
    counts = np.arange(12) % 3
    repeated = X.repeat(counts, axis=0)
    expected = cdist(repeated, repeated, "sqeuclidean").mean()
    assert_allclose(mean_squared_distance(X, counts), expected)
    assert_allclose(mean_squared_distance(repeated + 1e6), expected)
    third = np.sort(cdist(X, X, "sqeuclidean"))[:, 3].mean()
    assert_allclose(neighbour_squared_distance(X.repeat(5, axis=0), 3), third)
    equal = np.full((7, 2), 0.1)
    assert mean_squared_distance(equal) == neighbour_squared_distance(equal, 3) == 1
