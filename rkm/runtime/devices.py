"""The device that runs the networks, and what makes its results repeatable."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rkm.runtime.errors import RKMError


def resolve_device(name: str) -> torch.device:
    """The named device; `auto` takes CUDA, then Apple's MPS, then the CPU."""
    present = []
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    present.append("cpu")
    if name == "auto":
        return torch.device(present[0])
    if name not in present:
        raise RKMError(
            f"device={name} is not available on this machine. "
            f"Set device to one of: auto, {', '.join(present)}."
        )
    return torch.device(name)


@contextmanager
def repeatable(device: torch.device, seed: int) -> Iterator[None]:
    """For training: seed layers such as dropout, and leave the caller's random state alone."""
    cuda = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(cuda), torch.backends.cudnn.flags(True, deterministic=True):
        torch.default_generator.manual_seed(seed)
        if cuda:
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


@contextmanager
def without_tf32() -> Iterator[None]:
    """For scoring: full float32 in cuDNN, so that a GPU's scores agree with a CPU's."""
    with torch.backends.cudnn.flags(True, deterministic=True, allow_tf32=False):
        yield
