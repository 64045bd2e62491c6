import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rkm.training.optimizers import MOMENTUM, RATE, Adam, Muon, orthogonalised


@given(st.integers(1, 12), st.integers(-6, 6), st.integers(0, 99))
def test_singular_vectors_stay_and_singular_values_come_near_one(rows, power, seed):
    matrix = torch.randn((rows, 30), generator=torch.Generator().manual_seed(seed)) * 10.0**power
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(matrix) @ right.T
    assert (core - core.diag().diag()).abs().max() < 1e-3
    assert core.diag() == pytest.approx(1, abs=0.35)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon")
def test_steps_agree_with_torchs_muon():
    ours, theirs, bias = (torch.zeros(shape) for shape in ((6, 2, 3, 3), (6, 18), (6,)))
    optimizers = (
        Muon([ours], Adam([bias], 0.01, fused=False)),
        torch.optim.Muon([theirs], RATE * 0.01, weight_decay=0, momentum=MOMENTUM),
    )
    rng = torch.Generator().manual_seed(0)
    for _ in range(5):
        theirs.grad, bias.grad = torch.randn((6, 18), generator=rng), torch.ones(6)
        ours.grad = theirs.grad.view(ours.shape).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours.flatten(1) - theirs).norm() < 0.03 * theirs.norm()  # theirs is in bfloat16
    assert bias == pytest.approx(-0.05, rel=1e-4)
