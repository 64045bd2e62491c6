import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rkm.io import checkpoint
from rkm.repair.network import RestorationNetwork
from rkm.training.optimizers import (
    MOMENTUM,
    MUON_RATE_FACTOR,
    Muon,
    load_state_groups,
    optimizers_for,
    orthogonalised,
    state_groups,
)


@given(st.integers(1, 12), st.integers(-6, 6), st.integers(0, 99))
def test_singular_vectors_stay_and_singular_values_come_near_one(rows, power, seed):
    matrix = torch.randn((rows, 30), generator=torch.Generator().manual_seed(seed)) * 10.0**power
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(matrix) @ right.T
    assert (core - core.diag().diag()).abs().max() < 1e-3
    assert core.diag() == pytest.approx(1, abs=0.35)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon")
def test_steps_agree_with_torchs_muon():
    ours = torch.zeros(6, 2, 3, 3)
    theirs = torch.zeros(6, 18)
    optimizers = (
        Muon([ours], 0.01, weight_decay=0.5),
        torch.optim.Muon([theirs], MUON_RATE_FACTOR * 0.01, weight_decay=0.5, momentum=MOMENTUM),
    )
    rng = torch.Generator().manual_seed(0)
    for _ in range(5):
        theirs.grad = torch.randn((6, 18), generator=rng)
        ours.grad = theirs.grad.view(ours.shape).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours.flatten(1) - theirs).norm() < 0.03 * theirs.norm()  # torch works in bfloat16.


def test_state_that_went_through_a_file_takes_the_same_steps(tmp_path):
    """The weights are channels-last, and one of them never has a gradient."""

    def take_step(model, optimizers, seed):
        rng = torch.Generator().manual_seed(seed)
        for parameter in list(model.parameters())[:-1]:
            gradient = torch.randn(parameter.shape, generator=rng)
            parameter.grad = torch.empty_like(parameter).copy_(gradient)
        for optimizer in optimizers:
            optimizer.step()

    def trained(reloads):
        model = RestorationNetwork(widths=(4, 6))
        optimizers = optimizers_for(model, 0.01)
        take_step(model, optimizers, 0)
        if reloads:
            checkpoint.write(tmp_path / "state", state_groups(optimizers), {})
            optimizers = optimizers_for(model, 0.01)
            load_state_groups(optimizers, checkpoint.read(tmp_path / "state")[0])
        take_step(model, optimizers, 1)
        return model.state_dict()

    torch.testing.assert_close(trained(True), trained(False), rtol=0, atol=0)
