import torch
from hypothesis import given
from hypothesis import strategies as st

from rkm.nn.unet import UNet


def scrambled(network):
    """A new network gives zeros, whatever its wiring."""
    rng = torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        parameter.data.copy_(0.15 * torch.randn(parameter.shape, generator=rng))
    return network


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 1), st.integers(1, 2))
def test_any_size_comes_back_and_each_image_stands_alone(height, width, conditions, depth):
    network = scrambled(UNet(2, 3, (4, 6, 8), conditions, depth))
    batch, times = torch.rand(3, 2, height, width), torch.tensor([[0.1], [0.5], [0.9]])
    together = network(batch, times)
    assert together.shape == (3, 3, height, width)
    torch.testing.assert_close(network(batch[1:2], times[1:2]), together[1:2], atol=1e-4, rtol=1e-4)


def test_reach_is_the_least_multiple_of_the_grid_that_covers_a_cells_gradient():
    network = scrambled(UNet(1, 1, (8, 8, 8))).double()
    batch, cell = torch.rand(4, 1, 200, 200).double().requires_grad_(), slice(96, 96 + network.grid)
    network(batch)[..., cell, cell].sum().backward()
    rows = batch.grad.abs().sum((0, 1, 3)).nonzero()
    furthest = max(cell.start - rows.min(), rows.max() + 1 - cell.stop)
    assert network.reach - network.grid < furthest <= network.reach
