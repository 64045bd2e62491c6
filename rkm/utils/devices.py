"""Choosing the device that runs the networks, and torch's global settings while they run."""

import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from torch.nn import functional

from rkm.utils.errors import RKMError, parameter, setting
from rkm.utils.memory import is_out_of_memory


def resolve_device(name: str) -> torch.device:
    """Return the named device. "auto" gives the GPU if there is one that works, or else the CPU."""
    present = present_devices()
    if name != "auto" and name not in present:
        raise RKMError(
            f"{setting('device', name)} is not available on this machine. "
            f"Set {parameter('device')} to one of: auto, {', '.join(present)}."
        )
    device = torch.device(present[0] if name == "auto" else name)
    fault = fault_of(device, thorough=name == "auto")
    if not fault:
        return device
    if name != "auto":
        raise RKMError(f"{fault} Or use {setting('device', 'cpu')}.")
    warnings.warn(f"Using the CPU. {fault}", stacklevel=2)
    return torch.device("cpu")


def present_devices() -> list[str]:
    """Return the names of this machine's devices, the preferred one first.

    Accelerators other than CUDA and Apple's MPS are left out, since rkm is not tested on them.
    """
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    kind = accelerator.type if accelerator else None
    if kind == "cuda":
        return ["cuda", *(f"cuda:{i}" for i in range(torch.accelerator.device_count())), "cpu"]
    return ["mps", "cpu"] if kind == "mps" else ["cpu"]


def fault_of(device: torch.device, thorough: bool = True) -> str:
    """Return why a device cannot be used and the remedy, or an empty string if it can be.

    torch calls a GPU available even if its build has no kernels for that card, or if the card's
    memory is full. Only running something tells. With `thorough`, MPS must also have the
    operations that just some of the models need.
    """
    if device.type == "cpu":
        return ""
    if device == torch.device("cuda") and "LOCAL_RANK" in os.environ:
        # Otherwise each of torchrun's processes would take memory on the first GPU.
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    try:
        _run_trial(device, rare_operations=thorough and device.type == "mps")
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
        return f"torch {torch.__version__} cannot run on the GPU {device} ({cause}). {remedy}"
    return ""


def device_name(device: torch.device) -> str:
    """Return the name of the hardware, such as "NVIDIA H100" or "AMD EPYC (CPU)"."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    # Older releases of torch do not describe the CPU.
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return f"{capabilities.get('cpu_name') or platform.machine()} ({device.type.upper()})"


@cache  # Only a success is cached, since a failure raises.
@torch.inference_mode(False)
@torch.enable_grad()
def _run_trial(device: torch.device, rare_operations: bool) -> None:
    """Run kernels of torch, cuDNN and cuBLAS, each of which drops old cards in its own time."""
    square = torch.eye(4, device=device, requires_grad=True)
    image = square[None, None]
    result = functional.conv2d(image, image).sum() + (square @ square).sum()
    if rare_operations:
        enlarged = functional.interpolate(image.detach(), (6, 6), mode="bicubic")
        result = result + torch.special.ndtr(enlarged).sum()
    torch.autograd.grad(result, square)[0].cpu()


@contextmanager
def repeatable(device: torch.device, seed: int) -> Iterator[None]:
    """Seed layers such as dropout within the block, and then restore the caller's random state."""
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus, device_type=device.type), _deterministic_cudnn():
        # `torch.manual_seed` would also seed the other GPUs, whose states are not restored.
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        if device.type == "mps":
            torch.mps.manual_seed(seed)
        yield


@contextmanager
def full_float32() -> Iterator[None]:
    """Keep TF32 and bfloat16 out of float32 kernels, so that all devices give the same scores."""
    # torch 2.9 replaced the settings. Reading the older ones may raise once the newer are used.
    has_newer_settings = hasattr(torch.backends, "fp32_precision")
    exact = _exact_by_newer_settings if has_newer_settings else _exact_by_older_settings
    with _deterministic_cudnn(), exact():
        yield


@contextmanager
def _exact_by_newer_settings() -> Iterator[None]:
    """Set `fp32_precision` to "ieee" throughout torch's tree of backends.

    A backend reports its parent's value unless it has one of its own, and writing gives it one
    for good. So the root is changed first, and then only the backends that did not follow it.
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
def _exact_by_older_settings() -> Iterator[None]:
    earlier = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with _changed(torch.backends.cudnn, "allow_tf32", False):
            yield
    finally:
        torch.set_float32_matmul_precision(earlier)


@contextmanager
def _deterministic_cudnn() -> Iterator[None]:
    # `cudnn.flags` will not do: it reads the older TF32 setting, and overwrites both kinds.
    cudnn = torch.backends.cudnn
    with _changed(cudnn, "deterministic", True), _changed(cudnn, "benchmark", False):
        yield


@contextmanager
def _changed(owner: object, name: str, value: object) -> Iterator[None]:
    """Give an attribute a value within the block. It is not written if it has that value."""
    earlier = getattr(owner, name)
    if earlier == value:
        yield
        return
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, earlier)
