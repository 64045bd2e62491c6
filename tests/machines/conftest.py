import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    """60 training rows, their targets, and 15 new rows, all off centre."""
    rows = rng.normal(1, [1.5, 1, 0.7, 0.4], (75, 4))
    return rows[:60], np.sin(rows[:60, 0]) + rows[:60, 1] + rng.normal(3, 0.1, 60), rows[60:]


@pytest.fixture(scope="session")
def rbf():
    return lambda x, z, sigma2: np.exp(-cdist(x, z, "sqeuclidean") / sigma2)


@pytest.fixture(scope="session")
def centre():
    def centred(gram):
        return gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean()

    return centred


@pytest.fixture(scope="session")
def same_up_to_sign():
    def check(actual, expected, atol=1e-8):
        flips = np.sign((actual * expected).sum(0))
        assert_allclose(actual * flips, expected, atol=atol, rtol=0)

    return check
