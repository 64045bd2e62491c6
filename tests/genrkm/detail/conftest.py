import pytest
from sklearn.datasets import load_digits

from rkm import RobustGenRKM


@pytest.fixture(scope="session")
def images(dirty_digits):
    return dirty_digits[0][:400]


@pytest.fixture(scope="session")
def detailed(images):
    """`fitted`, with detail and with each digit's class. Do not alter."""
    model = RobustGenRKM(6, epochs=30, detail=True, detail_steps=400, random_state=0)
    return model.fit(images[..., 0].numpy(), load_digits().target[:400])
