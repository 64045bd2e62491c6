import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.torch_version import TorchVersion

from rkm.utils import devices
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError

NO_KERNEL = RuntimeError("CUDA error: no kernel image is available for execution on the device")


def pretend(monkeypatch, cuda, mps, failure=None):
    def tried(device, rare):
        if failure:
            raise failure

    monkeypatch.setattr(devices, "_try", tried)
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.10.0"))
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


@pytest.mark.parametrize(
    ("name", "failure", "remedy"),
    [
        ("cuda", NO_KERNEL, "no kernel image.*pytorch.org"),
        ("cuda", RuntimeError("CUDA error: out of memory"), "Stop what else"),
        ("mps", NotImplementedError("not implemented for the MPS device"), "Upgrade torch"),
    ],
)
def test_a_gpu_that_fails_is_passed_over_unless_named(monkeypatch, name, failure, remedy):
    pretend(monkeypatch, name == "cuda", name == "mps", failure)
    with pytest.warns(UserWarning, match=f"Using the CPU.*{remedy}"):
        assert resolve_device("auto").type == "cpu"
    with pytest.raises(RKMError, match=f"{remedy}.*device='cpu'"):
        resolve_device(name)


def test_an_old_torch_gets_mps_only_by_name(monkeypatch):
    pretend(monkeypatch, cuda=False, mps=True)
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.6.0"))
    with pytest.warns(UserWarning, match="Upgrade torch"):
        assert resolve_device("auto").type == "cpu"
    assert resolve_device("mps").type == "mps"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that is not there")
def test_the_real_trial_passes_on_a_cpu_and_fails_on_a_gpu_that_is_only_claimed(monkeypatch):
    with torch.inference_mode():
        devices._try(torch.device("cpu"), rare=True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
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

    real_trial = devices._try.__wrapped__
    pretend(monkeypatch, cuda=False, mps=True)
    monkeypatch.setattr(devices, "_try", lambda _, rare: real_trial(torch.device("cpu"), rare))
    monkeypatch.setattr(torch.linalg, "solve", missing)
    assert resolve_device("auto").type == "mps"
