import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rkm.nn.convolutional import Architecture, PReLU, build_decoder


def with_gradients(output, inputs):
    return output, torch.autograd.grad(output.sin().sum(), inputs)


@given(st.floats(-2, 2, width=32), st.integers(0, 100))
def test_prelu_is_torchs(slope, seed):
    maps = torch.randn((3, 2, 4, 4), generator=torch.Generator().manual_seed(seed)).round(
        decimals=1
    )
    maps.requires_grad_()
    layers = PReLU(init=slope), torch.nn.PReLU(init=slope)
    assert_close(*(with_gradients(layer(maps), [maps, layer.weight]) for layer in layers))


@given(st.integers(1, 60), st.integers(1, 30), st.booleans())
def test_decoding_within_a_subspace_is_decoding_its_points(rows, count, shifted):
    torch.manual_seed(rows)
    decoder = build_decoder(Architecture(8, 8, 1, (4,), count), 0.3).double()
    width = decoder[0].in_features
    given = [
        torch.randn(s).double().requires_grad_() for s in ((rows, count), (width, count), width)
    ]
    coordinates, axes, origin = given
    inputs = [*given[: 2 + shifted], *decoder.parameters()]
    assert_close(
        with_gradients(decoder.within(coordinates, axes, origin if shifted else None), inputs),
        with_gradients(decoder(coordinates @ axes.T + shifted * origin), inputs),
    )
