import subprocess
import sys
from pathlib import Path

import pytest
import torch

from rkm.utils import devices
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError

NO_KERNEL = RuntimeError("CUDA error: no kernel image is available for execution on the device")


def claim(monkeypatch, kind):
    """Make torch report one accelerator of this kind, or none."""
    accelerator = torch.device(kind) if kind else None
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: accelerator)
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)


def pretend(monkeypatch, kind, failure=None):
    """Claim an accelerator, on which the trial passes or raises `failure`."""

    def trial(device, rare_operations):
        if failure:
            raise failure

    claim(monkeypatch, kind)
    monkeypatch.setattr(devices, "_run_trial", trial)


@pytest.mark.parametrize(
    ("kind", "expected"), [("cuda", "cuda"), ("mps", "mps"), ("xpu", "cpu"), (None, "cpu")]
)
def test_auto_takes_a_gpu_of_a_tested_kind(monkeypatch, kind, expected):
    pretend(monkeypatch, kind)
    assert resolve_device("auto").type == expected


def test_an_absent_device_is_refused_with_the_present_ones(monkeypatch):
    pretend(monkeypatch, "cuda")
    with pytest.raises(RKMError, match="auto, cuda, cuda:0, cpu"):
        resolve_device("cuda:1")


@pytest.mark.parametrize(
    ("name", "failure", "remedy"),
    [
        ("cuda", NO_KERNEL, "no kernel image.*pytorch.org"),
        ("cuda", RuntimeError("CUDA error: out of memory"), "Stop what else"),
        ("mps", NotImplementedError("not implemented for the MPS device"), "Upgrade torch"),
    ],
)
def test_a_gpu_that_fails_is_passed_over_unless_named(monkeypatch, name, failure, remedy):
    pretend(monkeypatch, name, failure)
    with pytest.warns(UserWarning, match=f"Using the CPU.*{remedy}"):
        assert resolve_device("auto").type == "cpu"
    with pytest.raises(RKMError, match=f"{remedy}.*device='cpu'"):
        resolve_device(name)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that is not there")
def test_the_real_trial_passes_on_a_cpu_and_fails_on_a_gpu_that_is_only_claimed(monkeypatch):
    with torch.inference_mode():
        devices._run_trial(torch.device("cpu"), rare_operations=True)
    claim(monkeypatch, "cuda")
    with pytest.warns(UserWarning, match="cannot run on the GPU"):
        assert resolve_device("auto").type == "cpu"


BARE_MACHINE = """
import sys

absent = "dvc h5py mlxtend pandas pydantic pyod pythae pytorch_fid timm yaml".split()
sys.modules.update(dict.fromkeys(absent))
import benchmarks.speed.__main__
import pytest
sys.exit(pytest.main(["-m", "gpu", "--collect-only", "-q", "--disable-plugin-autoload"]))
"""


def test_the_gpu_tests_and_benchmark_load_without_the_pipelines_packages():
    command, root = [sys.executable, "-c", BARE_MACHINE], Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(name in result.stdout for name in ("test_gpu.py", "multiview", "test_attention.py"))


def test_the_trial_needs_no_linear_solve(monkeypatch):
    """MPS lacks its gradient in torch 2.7 to 2.9, and no model runs it there."""

    def missing(*_):
        raise NotImplementedError("aten::linalg_lu_solve is not implemented for the MPS device")

    real_trial, cpu = devices._run_trial.__wrapped__, torch.device("cpu")
    claim(monkeypatch, "mps")
    monkeypatch.setattr(devices, "_run_trial", lambda _, **options: real_trial(cpu, **options))
    monkeypatch.setattr(torch.linalg, "solve", missing)
    assert resolve_device("auto").type == "mps"
