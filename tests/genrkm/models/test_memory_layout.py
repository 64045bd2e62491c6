"""MPS reads a channels-last input as if it were dense, so a slice of one gives wrong numbers."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rkm.genrkm.detail.codes import CodeSpace
from rkm.genrkm.detail.flow import Flow
from rkm.genrkm.detail.plan import Plan
from rkm.genrkm.models.building import VARIANTS, build_for, resolve_variant
from rkm.repair.network import RestorationNetwork


class WindowInputs(TorchDispatchMode):
    """Records, for each convolution and pooling, whether MPS would read its input correctly."""

    def __init__(self):
        super().__init__()
        self.safe = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if "pool" in operation.__name__:
            self.safe.append((operation, args[0].is_contiguous()))
        elif "convolution" in operation.__name__:
            channels_last = args[0].is_contiguous(memory_format=torch.channels_last)
            self.safe.append((operation, channels_last or args[0].is_contiguous()))
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("side", [16, 19])
@pytest.mark.parametrize("name", ["restoration", "detail", "vae", *VARIANTS])
def test_no_slice_is_pooled_or_convolved(name, side):
    rng = torch.Generator().manual_seed(0)
    shape = 12, side, side, 6 if name == "restoration" else 3
    images = torch.randint(256, shape, generator=rng, dtype=torch.uint8)
    labels = []
    if name == "restoration":
        model = RestorationNetwork()
    elif name == "detail":
        space = CodeSpace(torch.zeros(192), torch.zeros(192, 2), torch.zeros(2, 192))
        model, labels = Flow(shape[1:], space, Plan(4, 1, 1)), [torch.zeros(12, 2, 2)]
        model.mirrors = True
    else:
        kind, options = resolve_variant(name, 0.1) if name in VARIANTS else (name, {})
        model = build_for(images, kind, [4, 4], 2, 0, **options)
    noise = torch.randn(12, model.noise_width, generator=rng)
    with WindowInputs() as inputs:
        model.loss(model.prepare(images), torch.ones(12), noise, *labels)
    assert inputs.safe
    assert [operation for operation, safe in inputs.safe if not safe] == []
