import re

import pytest
from click.testing import CliRunner

from benchmarks import gpu


@pytest.mark.usefixtures("few_corruptions")
def test_every_job_is_timed_on_both_sides(monkeypatch):
    monkeypatch.setattr(gpu, "SIZES", gpu.WARM_UP._replace(layers=2))
    monkeypatch.setattr("rkm.genrkm.detail.training.MEASURED_SAMPLES", 4)
    output = CliRunner().invoke(gpu.main, ["--device", "cpu"], catch_exceptions=False).stdout
    timed = re.findall(r"^(\w+).*: [\d.]+ s against [\d.]+ s", output, re.MULTILINE)
    assert timed == ["Fit", "Detail", "Scan", "Repair", "Repair"]
