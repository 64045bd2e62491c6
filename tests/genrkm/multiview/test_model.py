import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import KernelPCA

from rkm.genrkm.multiview.model import MultiView, completed
from rkm.genrkm.multiview.packing import fit_views


@pytest.fixture
def untrained(digits):
    rng = np.random.default_rng(0)
    data = [digits[:60].numpy(), rng.integers(3, size=60), rng.normal(size=(60, 2))]
    views, stored = fit_views(data)
    return MultiView(views, 4), stored


@torch.no_grad()
def test_codes_are_the_eigenvectors_of_the_summed_kernels(untrained):
    model, stored = untrained
    model.finalize(stored, torch.ones(60))
    parts = zip(model.encoder, model.encoder.unpack(stored), strict=True)
    features = [encoder(batch).double() for encoder, batch in parts]
    kernel = sum(f @ f.T for f in features)
    expected = KernelPCA(4, kernel="precomputed").fit(kernel.numpy()).eigenvectors_
    for codes in (model.encode(stored), model.encode_given(stored, [True] * 3)):
        assert_allclose(codes.abs(), np.abs(expected), atol=1e-4)


@given(st.integers(0, 1000), st.sampled_from([1, 2, 20]))
def test_completion_is_the_least_squares_solution_of_least_norm(seed, known):
    rng = np.random.default_rng(seed)
    basis, features = np.linalg.qr(rng.normal(size=(24, 6))).Q, rng.normal(size=(5, 24))
    inverse = np.linalg.pinv(basis[:known])
    found = completed(*map(torch.from_numpy, (features, basis, 1.0 * (np.arange(24) < known))))
    # What the stopped series leaves out of the weakest direction.
    remainder = (1 - np.linalg.norm(inverse, 2) ** -2) ** 256
    expected = features[:, :known] @ inverse.T
    assert np.linalg.norm(found.numpy() - expected) <= remainder * np.linalg.norm(expected) + 1e-9


def test_the_gradient_of_the_loss_includes_that_of_the_basis(untrained):
    model, stored = untrained
    weights, table = torch.ones(60), model.encoder[1].table
    model.begin_epoch(stored, weights)
    start = model.tracked.clone()

    def loss():
        model.tracked.copy_(start)
        return model.loss(stored, weights, None)["loss"]

    (gradient,) = torch.autograd.grad(loss(), table)
    step = 0.01 * gradient / gradient.norm()
    with torch.no_grad():
        table += step
        above = loss()
        table -= 2 * step
        assert_allclose((above - loss()) / 0.02, gradient.norm(), rtol=0.02)


def test_a_step_never_reads_a_value_on_the_host(untrained):
    """Tensors on the meta device have no values to read."""
    model, stored = (part.to("meta") for part in untrained)
    model.loss(stored, torch.ones(60, device="meta"), None)["loss"].backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
