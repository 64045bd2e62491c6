import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz

from rkm.machines import MultiViewKernelPCA, RecurrentRKM
from rkm.machines.designs import Similarities
from rkm.machines.recurrent import coupled_eigenpairs
from rkm.numerics.kernels import Kernel
from rkm.utils.errors import RKMError

ANGLES = 2 * np.pi * np.arange(609) / 25
SINE = np.sin(ANGLES)


def test_the_coupling_accounts_for_what_the_kernel_does_not(table, rbf, centre):
    X = table[0]
    values, H = coupled_eigenpairs(Similarities(Kernel("rbf", 5), X), X, np.array([0.3, -0.2]), 6)
    A = toeplitz(np.pad([0, 0.3, -0.2], (0, 57)))
    assert_allclose(np.diag(values) - H.T @ centre(rbf(X, X, 5)) @ H, H.T @ A @ H, atol=1e-8)


def test_without_data_the_eigenvalues_are_those_of_a_chain():
    X = np.zeros((20, 1))
    values, _ = coupled_eigenpairs(Similarities(Kernel("linear"), X), X, np.array([0.7]), 15)
    assert_allclose(values, 1.4 * np.cos(np.arange(1, 16) * np.pi / 21), atol=1e-8)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "latent", "lag_weights": 1e-6},
        {"method": "multiview"},
    ],
    ids=str,
)
def test_a_sine_is_continued(settings):
    model = RecurrentRKM(2, window=10, kernel="linear", **settings).fit(SINE[:509])
    assert_allclose(model.forecast(100), SINE[509:], atol=1e-7)


def test_a_recursion_of_second_order():
    model = RecurrentRKM(2, window=10, kernel="linear", method="latent", lag_weights=(-2e-6, 1e-6))
    assert_allclose(model.fit(SINE[:509]).forecast(100), SINE[509:], atol=1e-6)


def test_each_step_is_the_inference_of_a_missing_view(rng):
    series = SINE[:80] + rng.normal(0, 0.1, 80)
    past, following = np.array([series[i : i + 5] for i in range(75)]), series[5:]
    eta = following.var() / past.var(0).sum()
    views = MultiViewKernelPCA(3, C=2, kernel="linear", eta=(1, eta)).fit([past, following])
    values = list(series)
    for _ in range(4):
        values.append(views.infer([[values[-5:]], None])[1].item())
    model = RecurrentRKM(3, window=5, C=2, kernel="linear").fit(series)
    assert_allclose(model.forecast(4), values[80:], atol=1e-8)


@pytest.mark.parametrize("method", ["multiview", "latent"])
def test_defaults_see_through_noise_in_any_units(method, rng):
    noisy = SINE[:300] + rng.normal(0, 0.1, 300)
    forecast = RecurrentRKM(method=method).fit(pd.Series(noisy)).forecast(50)
    assert np.sqrt(np.mean((forecast - SINE[300:350]) ** 2)) < 0.1
    rescaled = RecurrentRKM(method=method).fit(1e6 * noisy + 1e8).forecast(50)
    assert_allclose((rescaled - 1e8) / 1e6, forecast, atol=1e-6)


@pytest.mark.parametrize("method", ["multiview", "latent"])
def test_channels_keep_their_order(method):
    series = np.column_stack([SINE, 3 + 2 * np.cos(ANGLES)])
    model = RecurrentRKM(2, window=4, kernel="linear", method=method, lag_weights=1e-6)
    assert_allclose(model.fit(series[:253]).forecast(30), series[253:283], atol=1e-6)


def test_errors():
    for model, message in (
        (RecurrentRKM(window=49), "50 steps, and window=49 needs at least 51"),
        (RecurrentRKM(method="latent", lag_weights=(1, 0)), "ends in zero"),
        (RecurrentRKM(kernel="precomputed"), "cannot forecast"),
        (RecurrentRKM(3, kernel="linear", method="latent"), "has rank 2"),
    ):
        with pytest.raises(RKMError, match=message):
            model.fit(SINE[:50])
    with pytest.raises(RKMError, match="no use for y"):
        RecurrentRKM().fit(ANGLES, SINE)
    growing = RecurrentRKM(window=2, kernel="linear").fit(1.2 ** np.arange(30))
    with pytest.raises(RKMError, match="steps=0"):
        growing.forecast(0)
    with pytest.raises(RKMError, match=r"diverges by step \d+"):
        growing.forecast(1000)
    with pytest.raises(RKMError, match="diverges"):
        RecurrentRKM(method="latent", lag_weights=(0.1, 0.02)).fit(SINE[:100]).forecast(15)
