"""Which networks work in bfloat16. Weights, losses, eigenproblems and scores never do.

torch is imported late, since every stage of the pipeline states its preference.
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

FULL, MIXED = "float32", "bfloat16"
PRECISIONS = ("auto", FULL, MIXED)

_preferred = ContextVar("precision", default=FULL)


@contextmanager
def preferring(precision: str) -> Iterator[None]:
    """Outside it, all is float32."""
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


def precision_on(device: "Device") -> str:
    """`auto` is bfloat16 where that is quicker. Asked for by name, a CPU may emulate it."""
    if (preferred := _preferred.get()) == FULL:
        return FULL
    if device.type == "cpu":
        return MIXED if preferred == MIXED or _cpu_gains() else FULL
    if device.type == "cuda" and _gpu_has_it(device):
        return MIXED
    if preferred == MIXED:
        raise RKMError(
            f"{setting('precision', MIXED)} needs a CPU or a CUDA GPU of the A100's age or later, "
            f"and {device} is neither. Use {setting('precision', 'auto')}."
        )
    return FULL


def working_in(precision: str, device: "Device") -> AbstractContextManager[object]:
    """It holds for this thread. A cache of cast weights would not survive in a CUDA graph."""
    import torch

    if precision == FULL:
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)


def while_learning(network: "nn.Module", device: "Device") -> AbstractContextManager[object]:
    """Around a pass through one of our own networks. A trained one is applied in float32."""
    import torch

    learning = network.training and torch.is_grad_enabled()
    return working_in(precision_on(device) if learning else FULL, device)


def _gpu_has_it(device: "Device") -> bool:
    import torch

    return torch.cuda.get_device_capability(device)[0] >= 8


def _cpu_gains() -> bool:
    """Without AMX, Intel's bfloat16 instructions are slower than its float32 ones."""
    import torch

    if not (hasattr(torch.cpu, "get_capabilities") and torch.backends.mkldnn.is_available()):
        return False
    has = torch.cpu.get_capabilities()
    limit = (os.getenv("ONEDNN_MAX_CPU_ISA") or os.getenv("DNNL_MAX_CPU_ISA") or "ALL").upper()
    allowed = torch.backends.mkldnn.enabled and ("AMX" in limit or limit in ("ALL", "DEFAULT"))
    if has.get("amx_bf16"):
        return bool(allowed and torch.cpu._init_amx())  # the system may withhold it
    return bool(allowed and has.get("avx512_bf16") and has.get("sse4a"))  # only AMD has the last
