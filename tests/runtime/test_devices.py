import subprocess
import sys
from pathlib import Path

import pytest
import torch

from rkm.runtime.devices import resolve_device
from rkm.runtime.errors import RKMError


def pretend(monkeypatch, cuda, mps):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(cuda))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_prefers_cuda_then_mps(monkeypatch, cuda, mps, expected):
    pretend(monkeypatch, cuda, mps)
    assert resolve_device("auto").type == expected


def test_an_absent_device_is_refused_with_the_present_ones(monkeypatch):
    pretend(monkeypatch, cuda=True, mps=False)
    with pytest.raises(RKMError, match="auto, cuda, cuda:0, cpu"):
        resolve_device("cuda:1")


BARE_MACHINE = """
import sys

absent = "dvc h5py mlxtend pandas pydantic pyod pythae pytorch_fid timm yaml".split()
sys.modules.update(dict.fromkeys(absent))
import benchmarks.speed
import pytest
sys.exit(pytest.main(["-m", "gpu", "--collect-only", "-q", "--disable-plugin-autoload"]))
"""


def test_the_gpu_tests_and_benchmark_load_without_the_pipelines_packages():
    command, root = [sys.executable, "-c", BARE_MACHINE], Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(name in result.stdout for name in ("test_gpu.py", "multiview", "test_attention.py"))
