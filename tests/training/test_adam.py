import pytest
import torch

from rkm.training.optimizers import Adam


@pytest.mark.parametrize("fused", [False, True])
def test_takes_the_steps_of_torchs_class_and_leaves_unused_parameters(fused):
    def run(make):
        used, unused = (torch.linspace(-1, 2, 5).requires_grad_() for _ in range(2))
        optimizer = make([unused, used], 0.1, fused=fused)
        for _ in range(20):
            optimizer.zero_grad()
            used.sin().square().sum().backward()
            optimizer.step()
        return used, unused

    torch.testing.assert_close(run(Adam), run(torch.optim.Adam), rtol=0, atol=0)
