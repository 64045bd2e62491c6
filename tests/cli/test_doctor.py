import numpy as np
import pytest

from rkm import check_device
from rkm.experiments import diagnosis
from rkm.scan import backbone
from rkm.scan.backbone import Backbone

CHECKED = "doctor", "--device", "cpu", "--precision", "bfloat16"


@pytest.fixture
def scan_alone(monkeypatch, tiny_backbone):
    monkeypatch.setattr(backbone, "DEFAULT", str(tiny_backbone))
    for name in ("_try_training", "_try_repairing"):
        monkeypatch.setattr(diagnosis, name, lambda setup: diagnosis.Trial("", [0], []))


def test_a_working_machine_passes_without_a_download(rkm, monkeypatch):
    monkeypatch.setattr(backbone, "DEFAULT", "nobody/nothing")
    output = rkm("doctor", "--device", "cpu", "--precision", "float32").output
    for words in ("torch", "features", "not here yet", "networks in float32", "random weights"):
        assert words in output
    assert output.count("  ok  ") == 3
    assert output.endswith("All is well.\n")


@pytest.mark.parametrize("fault", [lambda x: np.roll(x, 1, 1), lambda x: x * np.nan])
def test_wrong_features_are_noticed(rkm, scan_alone, monkeypatch, fault):
    assert "ok      1 − cosine" in rkm(*CHECKED).output
    working = Backbone.__call__

    def faulty(self, images):
        pooled = working(self, images)
        return pooled._replace(final=fault(pooled.final)) if self.precision != "float32" else pooled

    monkeypatch.setattr(Backbone, "__call__", faulty)
    output = rkm(*CHECKED, succeeds=False).output
    assert "FAILED" in output
    assert "1 trial failed. Use --device cpu --precision float32" in output


def test_a_crash_in_one_trial_does_not_stop_the_others(rkm, scan_alone, monkeypatch):
    def training(setup):
        raise RuntimeError("CUDA error: an illegal memory access\nwith advice")

    monkeypatch.setattr(diagnosis, "_try_training", training)
    output = rkm(*CHECKED, succeeds=False).output
    assert "FAILED  RuntimeError: CUDA error: an illegal memory access\n" in output
    assert "ok      1 − cosine" in output
    assert [trial.passed for trial in check_device("cpu", "float32")] == [False, True, True]
