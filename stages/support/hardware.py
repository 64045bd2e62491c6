"""The device of the stages that run a network."""

import platform
from pathlib import Path

import torch

from rkm.runtime.devices import resolve_device


def announced_device(name: str) -> torch.device:
    device = resolve_device(name)
    print(f"Device: {device}", flush=True)
    return device


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(models, platform.machine())} ({device.type.upper()})"
