"""The device that runs the networks. A GPU is tried before it is trusted."""

import os
import platform
import warnings
from functools import cache
from pathlib import Path

import torch
from torch.nn import functional

from rkm.runtime.errors import RKMError, parameter, setting
from rkm.runtime.memory import is_out_of_memory

OLDEST_FOR_MPS = "2.7"  # `auto` leaves the GPU of an older torch alone, without a trial


def resolve_device(name: str) -> torch.device:
    """The named device; `auto` takes CUDA, then Apple's MPS, then the CPU."""
    present = present_devices()
    if name != "auto" and name not in present:
        raise RKMError(
            f"{setting('device', name)} is not available on this machine. "
            f"Set {parameter('device')} to one of: auto, {', '.join(present)}."
        )
    device = torch.device(present[0] if name == "auto" else name)
    if not (fault := fault_of(device, thorough=name == "auto")):
        return device
    if name != "auto":
        raise RKMError(f"{fault} Or use {setting('device', 'cpu')}.")
    warnings.warn(f"Using the CPU. {fault}", stacklevel=2)
    return torch.device("cpu")


def present_devices() -> list[str]:
    present = []
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    return [*present, "cpu"]


def fault_of(device: torch.device, thorough: bool = True) -> str:
    """Why the device cannot be used, and the remedy. Empty if it can.

    Unless `thorough`, MPS may lack operations that only some of the models need.
    """
    if device.type == "cpu":
        return ""
    version, rare = torch.__version__, thorough and device.type == "mps"
    if rare and version < OLDEST_FOR_MPS:
        return f"torch {version} is too old for rkm to rely on Apple's GPU. Upgrade torch."
    if device == torch.device("cuda") and "LOCAL_RANK" in os.environ:
        # Or each of torchrun's processes would take memory on the first GPU.
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    try:
        _try(device, rare)
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        if is_out_of_memory(error):
            remedy = "Stop what else uses its memory."
        elif device.type == "mps":
            remedy = "Upgrade torch and macOS."
        else:
            remedy = (
                "Install a torch built for this GPU and driver, from pytorch.org; older cards, "
                "such as the V100, need one for CUDA 12.6."
            )
        cause = str(error).strip().partition("\n")[0][:120]
        return f"torch {version} cannot run on the GPU {device} ({cause}). {remedy}"
    return ""


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(models, platform.machine())} ({device.type.upper()})"


@cache  # which keeps no failure
@torch.inference_mode(False)
@torch.enable_grad()
def _try(device: torch.device, rare: bool) -> None:
    """torch's own kernels, cuDNN's and cuBLAS's: each library drops old cards in its own time."""
    square = torch.eye(4, device=device, requires_grad=True)
    image = square[None, None]
    result = functional.conv2d(image, image).sum() + (square @ square).sum()
    if rare:
        enlarged = functional.interpolate(image.detach(), (6, 6), mode="bicubic")
        result = result + torch.special.ndtr(enlarged).sum()
    torch.autograd.grad(result, square)[0].cpu()
