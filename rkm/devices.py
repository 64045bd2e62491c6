"""Choice of the device that runs the networks."""

import torch

from rkm.errors import RKMError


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
