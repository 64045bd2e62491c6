import pytest
import torch

from rkm.devices import resolve_device
from rkm.errors import RKMError
from rkm.inference import encode_with_errors, reconstruct
from rkm.models import build_for
from rkm.models.saved import Trained
from rkm.reweighting import reweight
from rkm.robust import Weighting
from rkm.training import Schedule, train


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


@pytest.mark.gpu
@pytest.mark.skipif(resolve_device("auto").type == "cpu", reason="no GPU")
@pytest.mark.parametrize("kind", ["gen_rkm", "vae"])
def test_gpu_agrees_with_cpu(dirty_digits, tmp_path, kind):
    images, _ = dirty_digits
    schedule = Schedule(3, 1e-3, 100, 0)

    def fit(device):
        base = train(build_for(images, kind, [8, 16], 4, 0).to(device), images, schedule)
        return reweight(base, images, Weighting("multistart", 0.975, 0.75), schedule)

    cpu, gpu = fit("cpu"), fit(resolve_device("auto"))
    errors = [encode_with_errors(trained.model, images)[1].mean().item() for trained in (cpu, gpu)]
    assert errors[1] == pytest.approx(errors[0], rel=0.05)
    assert (cpu.weights == gpu.weights).float().mean() > 0.95
    gpu.save(tmp_path / "model")
    loaded = reconstruct(Trained.load(tmp_path / "model").model, images)
    assert (loaded.int() - reconstruct(gpu.model, images)).abs().max() <= 2
