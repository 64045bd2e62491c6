import pytest

from rkm.experiments.datasets import fetching
from tests.experiments import stand_ins


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A server on loopback. Retries are off, since each one waits for a second or more."""
    monkeypatch.setattr(fetching, "RETRIES", 0)
    with stand_ins.serving(tmp_path) as server:
        yield server
