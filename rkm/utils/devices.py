"""Choosing the device that runs the networks, and torch's global settings for it."""

import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from rkm.utils.errors import RKMError, parameter, setting
from rkm.utils.memory import is_out_of_memory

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
        if any(backend.fp32_precision not in ("none", "ieee") for backend in tree):
            for backend in tree:
                stack.enter_context(_changed(backend, "fp32_precision", "ieee"))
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
