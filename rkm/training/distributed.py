"""The process group that `torchrun` starts for one job, and its collective operations.

Outside `process_group` there is one process, and no operation communicates. Within it, all the
processes must call every function but `world_size`, `rank` and `shard` in the same order.

Only `rkm.training` and `rkm.scan.workers` use this module. All others use `rkm.training.job`.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed
from torch.nn import functional

from rkm.utils.errors import RKMError, setting

# A process that is silent for this long, but has not closed its connection, counts as lost.
COLLECTIVE_TIMEOUT = timedelta(minutes=30)

Value = TypeVar("Value")

# torch's `is_initialized()` would not do here. A user's program may have a process group of its
# own, in which each process fits a different model.
_world_size = 1


def world_size() -> int:
    """Return the number of processes in the job."""
    return _world_size


def rank() -> int:
    """Return this process's number, counted from 0."""
    return distributed.get_rank() if _world_size > 1 else 0


def shard(count: int) -> slice:
    """Return this process's share of `count` rows. The shares follow each other by rank."""
    return slice(count * rank() // _world_size, count * (rank() + 1) // _world_size)


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Join the job that `torchrun` describes, if any, and yield this process's own device."""
    global _world_size
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield device
        return
    device = _own_device(device)
    # torch has no NCCL on Windows. Gloo takes CUDA tensors too, more slowly.
    uses_nccl = device.type == "cuda" and distributed.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if uses_nccl else "gloo"
    with _explaining_lost_contact():
        distributed.init_process_group(backend, timeout=COLLECTIVE_TIMEOUT)
    _world_size = distributed.get_world_size()
    succeeded = False
    try:
        yield device
        succeeded = True
    finally:
        _world_size = 1
        # If Gloo's threads outlive the job, they can abort the interpreter as it shuts down.
        # But destroying an NCCL group after a failure would wait for the other processes.
        if succeeded or not uses_nccl:
            distributed.destroy_process_group()


def all_reduce(tensor: Tensor) -> Tensor:
    """Return the sum of every process's tensor. Gradients flow back to each of them."""
    return _AllReduce.apply(tensor) if _world_size > 1 else tensor


def all_gather_rows(rows: Tensor) -> Tensor:
    """Concatenate every process's matrix, of any length. Gradients flow back to each of them."""
    if _world_size == 1:
        return rows
    is_own = torch.arange(_world_size) == rank()
    lengths = all_reduce(len(rows) * is_own).tolist()
    before = sum(lengths[: rank()])
    after = sum(lengths[rank() + 1 :])
    return all_reduce(functional.pad(rows, (0, 0, before, after)))


def all_gather(value: Value) -> list[Value]:
    """Return every process's picklable value, in the order of their ranks."""
    values = [value] * _world_size
    if _world_size > 1:
        with _explaining_lost_contact():
            distributed.all_gather_object(values, value)
    return values


def broadcast(compute: Callable[[], Value]) -> Value:
    """Call `compute` at rank 0 alone, so that every process returns the very same value."""
    values: list[Any] = [compute() if rank() == 0 else None]
    if _world_size > 1:
        with _explaining_lost_contact():
            distributed.broadcast_object_list(values, device=torch.device("cpu"))
    return values[0]


def barrier() -> None:
    """Wait for every process. Unlike torch's own barrier, this leaves the GPUs alone."""
    all_reduce(torch.zeros(1))


class _AllReduce(torch.autograd.Function):
    """A differentiable sum, which also explains a process that is lost in the backward pass."""

    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        with _explaining_lost_contact():
            distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return all_reduce(gradients[0])


def _own_device(device: torch.device) -> torch.device:
    if device.type != "cuda":
        return torch.device("cpu")  # Gloo cannot send tensors that lie on Apple's MPS.
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    gpus = torch.cuda.device_count()
    if processes > gpus or (processes > 1 and device.index is not None):
        raise RKMError(
            f"Each of this machine's {processes} processes needs a GPU of its own, out of {gpus}. "
            f"Use --nproc-per-node gpu with {setting('device', 'cuda')}, "
            f"or {setting('device', 'cpu')}."
        )
    index = int(os.environ.get("LOCAL_RANK", "0")) if device.index is None else device.index
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


@contextmanager
def _explaining_lost_contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RKMError(
            f"Lost contact with another process of this job ({str(error).splitlines()[0]}). "
            "See its output for the cause, then run the same command again to go on."
        ) from error
