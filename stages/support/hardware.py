"""Device set-up for the stages that run a network."""

import torch

from rkm.devices import resolve_device


def repeatable_device(name: str) -> torch.device:
    """The device, with cuDNN held to algorithms that give the same result on every run."""
    torch.backends.cudnn.deterministic = True
    device = resolve_device(name)
    print(f"Device: {device}", flush=True)
    return device
