import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from rkm import PrimalAttention
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError

both_forms = pytest.mark.parametrize("n_landmarks", [None, 5])


def new_layer(n_landmarks, width=12, heads=2, rank=3):
    torch.manual_seed(0)
    return PrimalAttention(width, heads, rank=rank, n_landmarks=n_landmarks).double()


def tokens(*shape):
    return torch.randn(*shape, 12, dtype=torch.float64, generator=torch.Generator().manual_seed(1))


@both_forms
@torch.no_grad()
def test_the_svd_of_the_kernel_gives_zero_j_and_its_singular_vectors_as_scores(n_landmarks):
    layer, x = new_layer(n_landmarks), tokens(15)
    queries, keys = layer._query_key(x).chunk(2, dim=1)
    left, right = [], []
    for head, columns in enumerate([slice(6), slice(6, 12)]):
        f = layer._landmark(x[1::3])[:, columns] if n_landmarks else torch.eye(6).double()
        q, k = (normalize(side[:, columns]) @ f.T for side in (queries, keys))
        u, sigma, vt = torch.linalg.svd(q @ k.T)
        h_e, sigma, h_r = u[:, :3], sigma[:3], vt[:3].T
        layer._directions[:, head] = torch.stack([k.T @ h_r, q.T @ h_e])
        layer._raw_lambda[head] = (1 / sigma).expm1().log()
        left.append(h_e * sigma)
        right.append(h_r * sigma)

    output, j = layer(x[None])
    assert abs(j) < 1e-8
    assert_close(output[0], layer._output(torch.hstack(left + right)), atol=1e-8, rtol=0)
    layer._raw_lambda += 1
    assert layer(x[None])[1] > 0.1


def test_j_of_a_case_worked_by_hand():
    layer = PrimalAttention(2, 2, n_landmarks=None)
    with torch.no_grad():
        layer._directions[0], layer._directions[1] = 2, 3
    # A head's features are ±1, so each of 4 tokens has e² = 4 and r² = 9. Λ starts at log 2.
    expected = 4 * (4 + 9) / 2 * torch.tensor(2.0).log() - 2 * 3
    assert_close(layer(torch.ones(5, 4, 2))[1], expected)


@both_forms
@given(st.lists(st.lists(st.booleans(), min_size=9, max_size=9), min_size=1, max_size=3))
def test_padding_changes_no_output_no_j_and_no_gradient(n_landmarks, rows):
    layer, padding = new_layer(n_landmarks), torch.tensor([*rows, [True] * 8 + [False]])
    x = tokens(len(padding), 9)
    x[padding] = torch.tensor([torch.nan, torch.inf, 1e30] * 4).double()
    x.requires_grad_()
    output, j = layer(x, padding)

    alone = [layer(row[~pad][None]) for row, pad in zip(x, padding, strict=True) if not pad.all()]
    expected = torch.cat([each[0] for each, _ in alone])
    expected_j = torch.stack([each for _, each in alone]).mean()
    assert_close(output[~padding], expected)
    assert not output[padding].any()
    assert_close(j, expected_j)
    inputs = [x, *layer.parameters()]
    assert_close(
        torch.autograd.grad(output.square().sum() + j, inputs),
        torch.autograd.grad(expected.square().sum() + expected_j, inputs),
    )


@both_forms
def test_a_batch_of_padding_alone_gives_zeros(n_landmarks):
    output, j = new_layer(n_landmarks)(tokens(2, 4), torch.ones(2, 4, dtype=torch.bool))
    assert not output.any()
    assert j == 0


@pytest.mark.parametrize(("n_landmarks", "sources"), [(None, [0]), (5, [0, 1, 4, 7, 10, 13])])
def test_tokens_mix_only_through_the_landmarks(n_landmarks, sources):
    x = tokens(1, 15).requires_grad_()
    new_layer(n_landmarks)(x)[0][0, 0].sum().backward()
    assert x.grad[0].any(1).nonzero().flatten().tolist() == sources


@both_forms
def test_the_work_is_linear_in_the_length(n_landmarks):
    def operations(length):
        with FlopCounterMode(display=False) as counter:
            new_layer(n_landmarks)(tokens(1, length))
        return counter.get_total_flops()

    short, middle, long = map(operations, (100, 200, 300))
    assert long - middle == middle - short > 0


@both_forms
def test_half_precision_survives_a_long_sequence(n_landmarks):
    layer, x = new_layer(n_landmarks), tokens(1, 3000)
    with torch.no_grad():
        layer._directions *= 30
        expected = layer(x)[1].item()
        assert expected > torch.finfo(torch.half).max
        assert layer.half()(x.half())[1].item() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"embed_dim": 10}, "does not split"),
        ({"num_heads": 0}, "num_heads=0"),
        ({"n_landmarks": 2.5}, "n_landmarks=2.5"),
        ({"rank": 4}, "which is 3"),
        ({"rank": 3, "n_landmarks": 2}, "which is 2"),
    ],
)
def test_bad_sizes_are_named(arguments, message):
    with pytest.raises(RKMError, match=message):
        PrimalAttention(**{"embed_dim": 12, "num_heads": 4} | arguments)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([tokens(4)], r"x\[None\]"),
        ([tokens(2, 0)], "length of 1"),
        ([tokens(2, 4), torch.zeros(2, 4)], "must be bool"),
        ([tokens(2, 4), torch.zeros(4, 2, dtype=torch.bool)], r"shape \(2, 4\)"),
    ],
)
def test_bad_inputs_are_named(inputs, message):
    with pytest.raises(RKMError, match=message):
        new_layer(5)(*inputs)


@pytest.mark.gpu
@pytest.mark.skipif(resolve_device("auto").type == "cpu", reason="no GPU")
@both_forms
def test_gpu_agrees_with_cpu(n_landmarks):
    layer, x = new_layer(n_landmarks).float(), tokens(3, 20).float()
    padding = x[..., 0] > 0.5
    x[padding] = torch.nan

    def results(device):
        output, j = layer.to(device)(x.to(device), padding.to(device))
        gradients = torch.autograd.grad(output.sum() + j, list(layer.parameters()))
        return [tensor.cpu() for tensor in (output, j, *gradients)]

    assert_close(results(resolve_device("auto")), results("cpu"), atol=1e-3, rtol=1e-3)
