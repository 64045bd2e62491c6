"""Mixed precision: when the networks' layers run in bfloat16.

Weights, losses, eigenproblems and scores never use bfloat16. torch is imported inside functions,
because `rkm --help` and the pipeline's light stages import this module.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING

from rkm.utils.errors import RKMError, setting

if TYPE_CHECKING:
    from torch import device as Device
    from torch import nn

FULL = "float32"
MIXED = "bfloat16"
PRECISIONS = ("auto", FULL, MIXED)
QUANTISED = "int8"  # See `wants_quantised`.

_preferred = ContextVar("precision", default=FULL)


@contextmanager
def preferring(precision: str) -> Iterator[None]:
    """Ask for one of `PRECISIONS` within the block. Outside any such block, float32 is used."""
    if precision not in PRECISIONS:
        raise RKMError(
            f"{setting('precision', precision)} is not valid. "
            f"It must be one of {', '.join(PRECISIONS)}."
        )
    token = _preferred.set(precision)
    try:
        yield
    finally:
        _preferred.reset(token)


def wants_quantised(device: "Device") -> bool:
    """Return whether the scan's default network is to run in int8, as "auto" has it on a CPU."""
    return _preferred.get() == "auto" and device.type == "cpu"


def precision_on(device: "Device") -> str:
    """Return the precision that the present preference comes to on a device.

    "auto" gives bfloat16 only where that is quicker. If it is asked for by name, a CPU without
    the instructions emulates it.
    """
    preferred = _preferred.get()
    if preferred == FULL:
        return FULL
    if device.type == "cpu":
        return MIXED if preferred == MIXED or _is_quicker_on_this_cpu() else FULL
    if device.type == "cuda" and _has_native_bfloat16(device):
        return MIXED
    if preferred == MIXED:
        raise RKMError(
            f"{setting('precision', MIXED)} needs a CPU or a CUDA GPU of the A100's age or later, "
            f"and {device} is neither. Use {setting('precision', 'auto')}."
        )
    return FULL


def working_in(precision: str, device: "Device") -> AbstractContextManager[object]:
    """Return a context in which this thread's layers run in the given precision."""
    import torch

    if precision == FULL:
        return nullcontext()
    # A cache of cast weights would not survive in a CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)


def while_learning(
    network: "nn.Module", device: "Device", narrowest: int
) -> AbstractContextManager[object]:
    """Return the context for a pass through one of rkm's networks: float32 unless it trains.

    `narrowest` is the width of the network's smallest feature map. If that is one pixel, a CPU
    trains in float32 too. With AMX, torch 2.14 returns wrong values in bfloat16 for a strided
    convolution down to that width, and wrong gradients for a transposed one up from it.
    """
    import torch

    learning = network.training and torch.is_grad_enabled()
    unreliable = device.type == "cpu" and narrowest == 1
    return working_in(precision_on(device) if learning and not unreliable else FULL, device)


def _has_native_bfloat16(device: "Device") -> bool:
    import torch

    return torch.cuda.get_device_capability(device)[0] >= 8


def _is_quicker_on_this_cpu() -> bool:
    """Return whether bfloat16 beats float32: with Intel's AMX, or with AMD's AVX-512 for it.

    torch's `_is_mkldnn_bf16_supported` and accelerate's `is_bf16_available` only tell whether
    it runs. They also say yes where it is emulated, which takes about twice as long as float32.
    Without AMX, even Intel's own bfloat16 instructions are slower than its float32 ones.
    """
    import torch

    if not (hasattr(torch.cpu, "get_capabilities") and torch.backends.mkldnn.is_available()):
        return False
    features = torch.cpu.get_capabilities()
    limit = (os.getenv("ONEDNN_MAX_CPU_ISA") or os.getenv("DNNL_MAX_CPU_ISA") or "ALL").upper()
    allowed = torch.backends.mkldnn.enabled and ("AMX" in limit or limit in ("ALL", "DEFAULT"))
    if features.get("amx_bf16"):
        return bool(allowed and torch.cpu._init_amx())  # The operating system may withhold AMX.
    is_amd = features.get("sse4a")  # Only AMD has these instructions.
    return bool(allowed and is_amd and features.get("avx512_bf16"))
