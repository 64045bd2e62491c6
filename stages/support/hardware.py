"""The device of the stages that run a network."""

import torch

from rkm.utils.devices import resolve_device


def announced_device(name: str) -> torch.device:
    device = resolve_device(name)
    print(f"Device: {device}", flush=True)
    return device
