import pytest

from tests.audits import write_audit


@pytest.fixture
def scanned(tmp_path):
    return write_audit(tmp_path)
