"""rkm leaves torch's global settings as it found them.

Some tests run in new processes, since some of the settings cannot be taken back.
"""

import pytest
import torch

from rkm.utils.devices import repeatable
from tests.processes import Python

PROGRAM = """
import numpy as np, torch
from sklearn.datasets import load_digits
from rkm import RobustGenRKM
from rkm.utils.devices import full_float32

b = torch.backends
tree = [b, b.cudnn, b.cudnn.conv, b.cudnn.rnn, b.cuda.matmul, b.mkldnn.conv, b.mkldnn.matmul]

def read(get):
    try:
        return get()
    except RuntimeError:
        return "mixed"

def state():
    older = lambda: b.cudnn.allow_tf32, torch.get_float32_matmul_precision
    return [x.fp32_precision for x in tree], [*map(read, older)], b.cudnn.benchmark

def with_another_root():
    earlier, b.fp32_precision = b.fp32_precision, "ieee"
    followed, b.fp32_precision = state(), earlier
    return followed

b.cudnn.benchmark = True
{setting}
before = state(), with_another_root()
RobustGenRKM(2, epochs=2, device="cpu").fit(load_digits().images[:100] / 16).sample(2)
torch.cuda.is_initialized = lambda: True
with full_float32():
    assert {{x.fp32_precision for x in tree}} <= {{"ieee", "none"}}, state()
assert (state(), with_another_root()) == before
"""
SETTINGS = [
    "b.fp32_precision = 'tf32'",
    "b.cudnn.conv.fp32_precision = 'ieee'; b.mkldnn.matmul.fp32_precision = 'bf16'",
    "torch.set_float32_matmul_precision('medium'); b.cudnn.allow_tf32 = False",
]


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch before 2.9")
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_fit_works_under_the_callers_precision_and_leaves_it(setting):
    Python("-c", PROGRAM.format(setting=setting)).finish()


def test_the_generator_of_mps_is_seeded_and_then_put_back(monkeypatch):
    """A CPU generator stands in for Apple's."""
    generator = torch.Generator().manual_seed(1)
    monkeypatch.setattr(torch.mps, "manual_seed", generator.manual_seed)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda _: generator.get_state())
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, _: generator.set_state(state))
    with repeatable(torch.device("mps"), 7):
        inside = torch.rand(3, generator=generator)
    after = torch.rand(3, generator=generator)
    for seed, drawn in [(7, inside), (1, after)]:
        assert drawn.equal(torch.rand(3, generator=torch.Generator().manual_seed(seed)))
