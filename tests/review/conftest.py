import pytest

from tests.reviews import write_scanned_set


@pytest.fixture
def scanned(tmp_path):
    return write_scanned_set(tmp_path)
