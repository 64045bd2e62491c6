import pytest
import torch

from rkm import RobustGenRKM
from rkm.detection import Criteria
from rkm.devices import resolve_device
from rkm.errors import RKMError
from rkm.inference import reconstruct
from rkm.models import build_for
from rkm.reweighting import reweight
from rkm.trained import load_trained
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
        return reweight(base, images, Criteria(), schedule)

    cpu, gpu = fit("cpu"), fit(resolve_device("auto"))
    errors = [
        (reconstruct(t.model, images) - images / 255).square().mean().item() for t in (cpu, gpu)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.05)
    assert (cpu.weights == gpu.weights).float().mean() > 0.95
    gpu.save(tmp_path / "model")
    loaded = reconstruct(load_trained(tmp_path / "model")[0].model, images)
    assert (loaded - reconstruct(gpu.model, images)).abs().max() < 1e-3
    on_cpu = RobustGenRKM.load(tmp_path / "model").set_params(device="cpu")
    assert -on_cpu.score_samples(images) == pytest.approx(gpu.scores.numpy(), abs=0.01)
    denoised = RobustGenRKM.load(tmp_path / "model").denoise(images[:20])
    assert denoised == pytest.approx(on_cpu.denoise(images[:20]), abs=0.02)
