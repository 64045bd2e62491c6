"""What a CPU can check of the GPU's step."""

import pytest
import torch

from rkm.models import build_for
from rkm.models.gen_rkm import GenRKM
from rkm.models.inference import reconstruct
from rkm.training.loop import Schedule, train
from rkm.training.stepping import Step


@pytest.mark.parametrize(
    ("kind", "options"),
    [("gen_rkm", {}), ("gen_rkm", {"restore_mean": True, "nested_dropout": 0.3}), ("vae", {})],
)
def test_a_step_reads_no_value_and_mixes_no_devices(digits, monkeypatch, kind, options):
    """Meta tensors have no values, and refuse to meet those of the CPU."""
    model = build_for(digits, kind, [8, 16], 4, 0, ssim=0.1, **options).to("meta")
    batch = digits[:50], torch.ones(50), torch.zeros(50, model.noise_width)
    if kind == "gen_rkm":
        with pytest.raises(NotImplementedError, match="meta"):
            Step(model, 1e-3)(*batch)  # the exact solve does read them
        monkeypatch.setattr(GenRKM, "tracks", True)
    assert Step(model, 1e-3)(*batch).is_meta
    assert all(parameter.grad.is_meta for parameter in model.parameters())


def test_tracking_the_subspace_learns_as_well_as_solving_for_it(digits, monkeypatch):
    def held_out_error(tracks):
        monkeypatch.setattr(GenRKM, "tracks", tracks)
        model = build_for(digits, "gen_rkm", [8, 16], 4, 0)
        train(model, digits[:500], Schedule(25, 3e-3, 50, 0))
        return (reconstruct(model, digits[500:]) - digits[500:] / 255).square().mean().item()

    tracked, solved = held_out_error(True), held_out_error(False)
    assert tracked != solved
    assert tracked == pytest.approx(solved, rel=0.1)
