import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rkm.nn.convolutional import Architecture, PReLU, build_decoder, build_encoder
from rkm.utils.errors import RKMError


@given(st.integers(8, 40), st.integers(8, 40), st.sampled_from([1, 3]), st.integers(1, 3))
def test_decoder_mirrors_encoder_at_any_size(height, width, colours, depth):
    architecture = Architecture(height, width, colours, (2,) * depth, 2)
    batch = torch.zeros(2, colours, height, width)
    features = build_encoder(architecture)(batch)
    assert features.shape == (2, 228)
    assert build_decoder(architecture, 0.5)(features).shape == batch.shape


def test_mnist_encoder_has_the_papers_layers():
    encoder = build_encoder(Architecture(28, 28, 1, (32, 64), 10))
    convolutions = (16 * 1 + 1) * 32 + (16 * 32 + 1) * 64
    slopes, linear = 2, (64 * 7 * 7 + 1) * 228
    assert sum(p.numel() for p in encoder.parameters()) == convolutions + slopes + linear


def test_decoder_starts_at_the_mean_pixel():
    torch.manual_seed(0)
    decoder = build_decoder(Architecture(28, 28, 1, (32, 64), 10), mean_pixel=0.02)
    assert decoder(torch.zeros(1, 228)).mean().item() == pytest.approx(0.02, rel=0.2)


def test_too_many_layers_are_refused():
    with pytest.raises(RKMError, match="at most 4 layers"):
        Architecture(28, 28, 1, (8,) * 5, 10)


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
        with_gradients(
            decoder.within_subspace(coordinates, axes, origin if shifted else None), inputs
        ),
        with_gradients(decoder(coordinates @ axes.T + shifted * origin), inputs),
    )
