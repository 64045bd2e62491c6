import pytest

from tests.experiments import stand_ins


@pytest.fixture
def server(tmp_path):
    with stand_ins.serving(tmp_path) as server:
        yield server
