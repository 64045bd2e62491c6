import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rkm.repair import network
from rkm.repair.network import RestorationNetwork
from tests.nn.test_unet import scrambled

NETWORK = scrambled(RestorationNetwork(widths=(4, 4, 4)))


@settings(max_examples=12)
@given(st.integers(1, 200), st.integers(100, 200), st.sampled_from([1, 3, 4]))
def test_tiles_give_what_one_pass_gives(height, width, colours):
    image = np.random.default_rng(0).uniform(0.3, 0.7, (height, width, colours)).astype("f")
    whole = network.restore(NETWORK, image)
    assert abs(whole - image).mean() > 1e-3
    assert abs(network.restore(NETWORK, image, tile=32) - whole).max() < 1e-5


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_network_that_does_nothing_keeps_every_level(dtype):
    image = np.arange(256 * 256).astype(dtype).reshape(256, 256, 1)
    idle = RestorationNetwork(widths=(2, 2, 2))
    restored = network.restore(idle, image)
    assert restored.dtype == dtype
    assert np.array_equal(restored, image)
    assert network.change(idle, image) < 1e-4


def test_a_transposed_image_gives_the_transposed_result():
    image = np.random.default_rng(0).uniform(0.3, 0.7, (30, 50, 3)).astype("f")
    turned = network.restore(NETWORK, image.swapaxes(0, 1)).swapaxes(0, 1)
    assert abs(turned - network.restore(NETWORK, image)).max() < 1e-5


def test_the_probes_change_is_that_of_the_whole_image():
    image = np.random.default_rng(0).integers(80, 170, (500, 400, 3), np.uint8)
    batch = torch.from_numpy(image).permute(2, 0, 1)[None] / 255
    whole = 255 * (NETWORK(batch).clamp(0, 1) - batch).square().mean().sqrt().item()
    assert network.change(NETWORK, image) == pytest.approx(whole, rel=0.1)
