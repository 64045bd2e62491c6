"""What a forward and backward pass of each attention costs, by the length of the sequence."""

import time
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

from benchmarks.neural.transformer import attention

LENGTHS = (256, 512, 1024, 2048, 4096, 8192)
WIDTH, HEADS, REPEATS = 128, 4, 5


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def costs(forms: tuple[str, ...], length: int) -> list[Cost]:
    """Return each form's least CPU time. They take turns, so any load slows them alike."""
    layers = [attention(form, WIDTH, HEADS) for form in forms]
    x = torch.randn(1, length, WIDTH, requires_grad=True)
    seconds = np.min([[_seconds(layer, x) for layer in layers] for _ in range(REPEATS)], axis=0)
    return [Cost(best, _peak_bytes(layer, x)) for best, layer in zip(seconds, layers, strict=True)]


def exponent(values: list[float]) -> float:
    """Return the slope against `LENGTHS` on logarithmic axes: 1 is linear and 2 quadratic."""
    return float(np.polyfit(np.log(LENGTHS), np.log(values), 1)[0])


def _run(layer: nn.Module, x: Tensor) -> None:
    output, objective = layer(x)
    torch.autograd.grad(output.sum() + objective, [x, *layer.parameters()])


def _seconds(layer: nn.Module, x: Tensor) -> float:
    start = time.process_time()
    _run(layer, x)
    return time.process_time() - start


def _peak_bytes(layer: nn.Module, x: Tensor) -> int:
    """Return the most that torch's allocator holds at once, beyond the input and the parameters."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        _run(layer, x)
    assert profiler.profiler
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))
