import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
import torch
from numpy.testing import assert_allclose

from rkm.numerics.linalg import MAX_FULL_SIZE, column_signs, top_eigenpairs

SIZE = MAX_FULL_SIZE + 20


@pytest.fixture(scope="module")
def basis():
    return np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0]


def spectrum(*leading):
    return np.concatenate([leading, 0.9 ** np.arange(SIZE - len(leading))])


def solve(basis, values, count):
    found, vectors = top_eigenpairs(torch.from_numpy(basis * values @ basis.T), count)
    return found.numpy(), vectors.numpy()


def forbid(*_, **__):
    raise AssertionError("a slower solver ran")


@pytest.mark.parametrize("count", [1, 8, 60, 300])
def test_every_solver_finds_the_planted_pairs(basis, count):
    values = 0.98 ** np.arange(SIZE)
    values[-1] = -50  # largest in magnitude, but not wanted
    found, vectors = solve(basis, values, count)
    planted = basis[:, :count]
    assert_allclose(found, values[:count], atol=1e-12)
    assert_allclose(vectors, planted * column_signs(torch.from_numpy(planted)).numpy(), atol=1e-8)


def test_few_pairs_of_a_large_matrix_need_no_decomposition(basis, monkeypatch):
    monkeypatch.setattr(torch.linalg, "eigh", forbid)
    monkeypatch.setattr(scipy.linalg, "eigh", forbid)
    first, again = solve(basis, spectrum(), 5), solve(basis, spectrum(), 5)
    assert_allclose(first[0], spectrum()[:5])
    assert np.array_equal(first[1], again[1])


@pytest.mark.parametrize("rotated", [True, False])
def test_repeated_eigenvalues_are_all_found(basis, rotated):
    basis = basis if rotated else np.eye(SIZE)
    found, vectors = solve(basis, spectrum(*[1.05] * 6), 7)
    assert_allclose(found, [1.05] * 6 + [1])
    assert_allclose(vectors @ vectors.T, basis[:, :7] @ basis[:, :7].T, atol=1e-8)


def test_a_pair_that_lanczos_passes_over_is_noticed(basis, monkeypatch):
    eigsh = scipy.sparse.linalg.eigsh

    def blind(operator, wanted, **options):
        if wanted == 1:
            return eigsh(operator, wanted, **options)
        return np.array([0.9, 1, 2]), basis[:, [3, 2, 0]]

    monkeypatch.setattr(scipy.sparse.linalg, "eigsh", blind)
    assert_allclose(solve(basis, spectrum(2, 2), 3)[0], [2, 2, 1])


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize(
    "matrix",
    [np.zeros((SIZE, SIZE)), np.ones((SIZE, SIZE)), np.eye(SIZE) - 1 / SIZE],
    ids=["zero", "rank one", "centring"],
)
def test_degenerate_matrices_give_orthonormal_eigenvectors(matrix, count):
    values, vectors = (part.numpy() for part in top_eigenpairs(torch.from_numpy(matrix), count))
    assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][:count], atol=1e-9)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-9)
    assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-9)


def test_matrices_of_gen_rkm_size_get_torch_results_to_the_bit():
    rows = torch.from_numpy(np.random.default_rng(0).normal(size=(228, 228)))
    values, vectors = top_eigenpairs(rows @ rows.T, 2)
    expected = torch.linalg.eigh(rows @ rows.T)
    assert torch.equal(values, expected.eigenvalues[-2:].flip(0))
    assert torch.equal(vectors.abs(), expected.eigenvectors[:, -2:].flip(1).abs())


def test_importing_does_not_load_scipy():
    code = "import sys, rkm.numerics.linalg; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
