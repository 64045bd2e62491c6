import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA, KernelPCA

from rkm.numerics.subspace import (
    Moments,
    batch_solution,
    fit_subspace,
    objective,
    refined_basis,
    solve_dual,
    solve_primal,
)


@st.composite
def problems(draw):
    """Features, weights and a component count, with either more rows or more columns."""
    rows, columns = draw(st.integers(5, 30)), draw(st.integers(3, 30))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    features = rng.normal(3, 1, (rows, columns)) * rng.uniform(0.5, 2, columns)
    weights = np.where(rng.random(rows) < 0.2, 1e-4, rng.uniform(0.5, 2, rows))
    return torch.from_numpy(features), torch.from_numpy(weights), draw(st.integers(1, 3))


@given(problems())
def test_objective_is_zero_at_the_solution(problem):
    features, weights, count = problem
    subspace = fit_subspace(features, weights, count)
    assert abs(objective(subspace, features, weights)) < 1e-10 * subspace.eigenvalues.sum()


@given(problems())
def test_a_steps_basis_projects_as_the_full_solution_does(problem):
    features = problem[0]
    mean, basis = batch_solution(*problem)
    subspace = fit_subspace(*problem)
    assert_allclose(mean, subspace.mean)
    for axis, scaled, codes in zip(
        basis.T, subspace.interconnection.T, subspace.project(features).T, strict=True
    ):
        assert_allclose(((features - mean) @ axis).outer(axis), codes.outer(scaled), atol=1e-6)


def test_objective_is_not_zero_elsewhere():
    features = torch.from_numpy(np.random.default_rng(0).normal(size=(40, 6)))
    weights = torch.ones(40).double()
    subspace = fit_subspace(features, weights, 2)
    # Doubling the centred features doubles h: J = (−4 + 2 + ½) tr Λ.
    doubled = 2 * features - subspace.mean
    assert_allclose(objective(subspace, doubled, weights), -1.5 * subspace.eigenvalues.sum())


@given(problems())
def test_primal_equals_dual(problem):
    features, weights, count = problem
    centred = features - torch.from_numpy(np.average(features, 0, weights))
    primal = solve_primal(centred.T @ weights.diag() @ centred, count)
    dual = solve_dual(centred, weights, count)
    assert_allclose(primal[0], dual[0], atol=1e-8)
    assert_allclose(primal[1], dual[1], atol=1e-6)


@given(problems())
def test_solution_satisfies_equations_5_and_6(problem):
    features, weights, count = problem
    subspace = fit_subspace(features, weights, count)
    phi = features - subspace.mean
    hidden = weights[:, None] * subspace.project(features)
    assert_allclose(phi.T @ hidden, subspace.interconnection, atol=1e-6)
    assert_allclose(weights.diag() @ phi @ phi.T @ hidden, hidden * subspace.eigenvalues, atol=1e-6)


@given(problems())
def test_unit_weights_equal_kernel_pca_on_new_points_too(problem):
    features, _, count = problem
    train = features[:-1]
    subspace = fit_subspace(train, torch.ones(len(train)), count)
    peer = KernelPCA(count, kernel="linear", eigen_solver="dense").fit(train.numpy())
    ours = (subspace.project(features) * subspace.eigenvalues.sqrt()).numpy()
    theirs = peer.transform(features.numpy())
    assert_allclose(subspace.eigenvalues, peer.eigenvalues_)
    assert_allclose(ours * np.sign((ours * theirs).sum(0)), theirs, atol=1e-7)


@given(problems(), st.integers(0, 100))
def test_integer_weights_equal_repeated_rows(problem, seed):
    features, _, count = problem
    counts = torch.from_numpy(np.random.default_rng(seed).integers(1, 4, len(features)))
    subspace = fit_subspace(features, counts, count)
    peer = PCA(count, svd_solver="full").fit(features.repeat_interleave(counts, dim=0).numpy())
    assert_allclose(subspace.eigenvalues, peer.singular_values_**2)
    assert_allclose(
        subspace.mean + subspace.lift(subspace.project(features)),
        peer.inverse_transform(peer.transform(features.numpy())),
        atol=1e-7,
    )


@pytest.mark.parametrize("rows", [6, 40])
def test_missing_directions_give_zero_codes(rows):
    features = torch.arange(rows).double()[:, None] * torch.arange(10)
    subspace = fit_subspace(features, torch.ones(rows), 3)
    codes = subspace.project(features)
    assert not codes[:, 1:].any()
    assert_allclose(subspace.mean + subspace.lift(codes), features, atol=1e-9)


@given(problems(), st.integers(1, 12))
def test_chunks_give_the_whole_problems_solution_far_from_the_origin(problem, size):
    features, weights, count = problem
    whole = fit_subspace(features, weights, count)
    parts = map(Moments.of, (features + 1e6).split(size), weights.split(size))
    chunked = Moments.combined(parts).solve(count)
    assert_allclose(chunked.mean - 1e6, whole.mean, atol=1e-7)
    assert_allclose(chunked.eigenvalues, whole.eigenvalues, rtol=1e-6, atol=1e-8)
    assert_allclose(chunked.interconnection, whole.interconnection, atol=1e-5)


def test_subspace_iteration_converges_to_weighted_pca():
    rng = np.random.default_rng(0)
    features, counts = rng.normal(size=(40, 12)) * 0.7 ** np.arange(12), rng.integers(1, 4, 40)
    peer = PCA(3).fit(features.repeat(counts, axis=0))
    basis, centred = torch.eye(12)[:, -3:], torch.from_numpy(features - peer.mean_)
    for _ in range(100):
        basis = refined_basis(basis, centred, torch.from_numpy(counts))
    assert_allclose(abs(basis.T), abs(peer.components_), atol=1e-8)


@pytest.mark.parametrize("scale", [0, 1e-8, 1, 1e8])
def test_subspace_iteration_stays_orthonormal_on_a_flat_batch(scale):
    centred = scale * torch.outer(torch.linspace(-1, 1, 20), torch.arange(12.0))
    basis = refined_basis(torch.eye(12)[:, -3:], centred, torch.ones(20))
    assert_allclose(basis.T @ basis, np.eye(3), atol=1e-3)
