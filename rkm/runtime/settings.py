"""torch's global settings, changed for a block and then left as the caller had them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def repeatable(device: torch.device, seed: int) -> Iterator[None]:
    """For training: seed layers such as dropout, and leave the caller's random state alone."""
    cuda = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(cuda), _deterministic(), ExitStack() as stack:
        torch.default_generator.manual_seed(seed)
        if cuda:
            torch.cuda.default_generators[device.index].manual_seed(seed)
        if device.type == "mps":
            stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            torch.mps.manual_seed(seed)
        yield


@contextmanager
def full_float32() -> Iterator[None]:
    """For scoring: no TF32 or bfloat16 inside float32 kernels, so that all devices agree."""
    both = hasattr(torch.backends, "fp32_precision")  # from 2.9, and then the older ones may raise
    with _deterministic(), (_by_fp32_precision if both else _by_older_settings)():
        yield


@contextmanager
def _by_fp32_precision() -> Iterator[None]:
    """A setting reads as its parent's unless it has a value of its own, and writing gives it one.

    So the root is changed first. Whatever does not follow has its own value, to be put back.
    """
    root: Any = torch.backends
    tree = [root, root.mkldnn.conv, root.mkldnn.matmul, root.mkldnn.rnn]
    if torch.cuda.is_initialized():
        tree += [root.cudnn, root.cudnn.conv, root.cudnn.rnn, root.cuda.matmul]
    with ExitStack() as stack:
        if any(setting.fp32_precision not in ("none", "ieee") for setting in tree):
            for setting in tree:
                stack.enter_context(_changed(setting, "fp32_precision", "ieee"))
        yield


@contextmanager
def _by_older_settings() -> Iterator[None]:
    earlier = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with _changed(torch.backends.cudnn, "allow_tf32", False):
            yield
    finally:
        torch.set_float32_matmul_precision(earlier)


@contextmanager
def _deterministic() -> Iterator[None]:
    """Not by `cudnn.flags`, which reads the older TF32 setting and overwrites both."""
    cudnn = torch.backends.cudnn
    with _changed(cudnn, "deterministic", True), _changed(cudnn, "benchmark", False):
        yield


@contextmanager
def _changed(owner: object, name: str, value: object) -> Iterator[None]:
    if (earlier := getattr(owner, name)) == value:
        yield
        return
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, earlier)
