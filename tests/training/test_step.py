"""What a CPU can check of the GPU's step."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from torch.testing import assert_close

from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.genrkm.models.inference import reconstruct
from rkm.genrkm.trained import train
from rkm.training.loop import Schedule
from rkm.training.step import GraphedStep, Step, new_step
from rkm.utils.errors import RKMError


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gen_rkm", {}),
        ("gen_rkm", {"restore_mean": True, "nested_dropout": 0.3}),
        ("gen_rkm_isomap", {"isomap": 0.3}),
        ("vae", {}),
    ],
)
def test_a_step_reads_no_value_and_mixes_no_devices(digits, monkeypatch, kind, options):
    """Meta tensors have no values, and refuse to meet those of the CPU."""
    model = build_for(digits, kind, [8, 16], 4, 0, ssim=0.1, **options).to("meta")
    batch = digits[:50], torch.ones(50), torch.zeros(50, model.noise_width)
    if "isomap" in options:
        batch += (torch.zeros(50, 4),)
    if kind != "vae":
        with pytest.raises(NotImplementedError, match="meta"):
            Step(model, 1e-3)(*batch)  # The exact solve does read them.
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


def test_only_cuda_gets_copies_that_do_not_block(digits, monkeypatch):
    class Rows:
        def to(self, device, non_blocking):
            return non_blocking

    step = Step(build_for(digits, "vae", [4], 2, 0), 1e-3)
    step.run = lambda flag: flag
    for kind in ("cuda", "mps", "cpu"):
        step.model = SimpleNamespace(device=torch.device(kind))
        assert step(Rows()) == (kind == "cuda")


@pytest.mark.parametrize("fails_at", ["start", "end"])
def test_a_failed_recording_loses_and_repeats_no_step(digits, monkeypatch, fails_at):
    def record_step(adam):
        assert adam.param_groups[0]["capturable"]

    @contextmanager
    def graph(*arguments, **options):
        if fails_at == "end":
            with monkeypatch.context() as recording:  # No kernel runs while recording.
                recording.setattr(torch.optim.Adam, "step", record_step)
                yield
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

    for name in ("Stream", "CUDAGraph", "current_stream", "stream"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "graph", graph)

    def trained(make):
        model = build_for(digits, "gen_rkm", [4], 3, 0)
        step = make(model, 1e-2)
        for rows in digits[:200].clone().split(50):
            step(rows, torch.ones(50), torch.empty(50, 0))
        assert not step.optimizers[0].param_groups[0]["capturable"]
        return model.state_dict()

    with pytest.warns(UserWarning, match="not permitted.*RKM_CUDA_GRAPHS=0") as caught:
        assert_close(trained(GraphedStep), trained(Step), rtol=0, atol=0)
    assert len(caught) == 1


def test_graphs_can_be_turned_off(monkeypatch):
    monkeypatch.setattr(Step, "__init__", lambda *_: None)
    monkeypatch.setattr(torch.cuda, "Stream", MagicMock())
    model = SimpleNamespace(device=torch.device("cuda"), capturable=True)
    for value, kind in {"": GraphedStep, "1": GraphedStep, "0": Step, "Off ": Step}.items():
        monkeypatch.setenv("RKM_CUDA_GRAPHS", value)
        assert type(new_step(model, 1e-3)) is kind
    monkeypatch.setenv("RKM_CUDA_GRAPHS", "never")
    with pytest.raises(RKMError, match="0 or 1"):
        new_step(model, 1e-3)
