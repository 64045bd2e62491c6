"""Each user of a GPU, on a CPU that refuses large batches in CUDA's words."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.inference import encode
from rkm.numerics import neighbours
from rkm.repair import network as tiles
from rkm.repair.network import RestorationNetwork
from rkm.scan.backbone import SIDE, Backbone
from rkm.training.step import Step
from rkm.utils.memory import Shrinking
from tests.photos import crops

FULL = "CUDA out of memory. Tried to allocate 2.00 GiB"


def limit(network, most, size=len):
    """Returns the list of the sizes that are refused."""
    refused = []

    def check(_, given):
        if size(given[0]) > most:
            refused.append(size(given[0]))
            raise torch.cuda.OutOfMemoryError(FULL)

    network.register_forward_pre_hook(check)
    return refused


@given(st.integers(0, 200), st.integers(1, 300), st.integers(1, 50))
def test_each_row_is_done_once_and_in_order(count, size, room):
    def task(rows):
        if rows.stop - rows.start > room:
            raise RuntimeError("MPS backend out of memory")
        return list(range(count))[rows]

    assert [x for _, part in Shrinking(size).parts(task, count) for x in part] == [*range(count)]


@pytest.mark.parametrize(("message", "tries"), [(FULL, [8, 4, 2, 1]), ("CUDA error: other", [8])])
def test_what_smaller_batches_cannot_cure_is_raised(message, tries):
    def task(rows):
        tried.append(rows.stop)
        raise RuntimeError(message)

    tried = []
    with pytest.raises(RuntimeError, match=message):
        list(Shrinking(8).parts(task, 8))
    assert tried == tries


def test_the_solve_and_the_codes(digits):
    roomy, tight = (build_for(digits, "gen_rkm", [4], 3, 0).eval() for _ in range(2))
    refused = limit(tight.encoder, 70)
    for model in (roomy, tight):
        model.finalize(digits, torch.linspace(0.1, 1, len(digits)))
    assert_close(encode(tight, digits), encode(roomy, digits), rtol=1e-3, atol=1e-4)
    assert refused


def test_the_backbone(tiny_backbone):
    images = np.random.default_rng(0).integers(0, 256, (7, SIDE, SIDE, 3), np.uint8)
    roomy, tight = (Backbone(tiny_backbone, torch.device("cpu")) for _ in range(2))
    refused = limit(tight._loaded[0].embeddings, 2)
    assert_close(tight(images), roomy(images))
    assert_close(tight.patches(images), roomy.patches(images))
    assert refused == [7, 4]


def test_a_u_nets_step():
    pairs = torch.from_numpy(np.concatenate([crops(11, 16), crops(11, 16, seed=1)], 3))
    roomy, tight = RestorationNetwork(), RestorationNetwork()
    refused, batch = limit(tight, 4), (pairs, torch.linspace(0.1, 1, 11), torch.empty(11, 0))
    steps = [Step(model, 1e-3) for model in (roomy, tight)]
    for step in steps:  # Adam would hide a wrongly scaled gradient
        step.optimizers = [torch.optim.SGD(step.parameters, 0.1)]
    for _ in range(2):
        assert_close(*(step(*batch) for step in steps))
    assert_close(tight.state_dict(), roomy.state_dict())
    assert refused == [11, 6]


def test_a_batch_that_spans_a_subspace_is_never_split(digits):
    model = build_for(digits, "gen_rkm", [4], 3, 0)
    limit(model.encoder, 30)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        Step(model, 1e-3)(digits[:50], torch.ones(50), torch.empty(50, 0))


def test_repairs_tiles():
    image, network = np.tile(crops(1, 100)[0], (4, 1, 1)), RestorationNetwork(widths=[8, 8]).eval()
    torch.nn.init.normal_(network.network.last.weight, std=0.1, generator=torch.Generator())
    whole = tiles.restore(network, image)
    refused = limit(network, 300, lambda batch: max(batch.shape[2:]))
    assert np.abs(tiles.restore(network, image) - whole.astype(float)).max() <= 1
    assert refused
    assert (whole != image).mean() > 0.5


def test_the_neighbours(monkeypatch):
    def product(bias, queries, keys, beta):
        if len(queries) * keys.shape[1] > 100**2:
            raise torch.cuda.OutOfMemoryError(FULL)
        return beta * bias + queries @ keys

    vectors = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    monkeypatch.setattr(torch, "addmm", product)
    found = neighbours.by_products(vectors, 5, torch.device("cpu"))
    assert np.array_equal(found.rows, neighbours.nearest(vectors, 5).rows)
