"""The processes that `torchrun` starts for one job. Outside `joined`, the team is this process.

Every function but `size`, `rank` and `span` must be called by all members, in the same order.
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

PATIENCE = timedelta(minutes=30)  # for a member that is silent but has not hung up
Value = TypeVar("Value")

# Not `is_initialized()`: a program's own process group must not draw its fits into one.
_members = 1


def world_size() -> int:
    return _members


def rank() -> int:
    return distributed.get_rank() if _members > 1 else 0


def shard(count: int, member: int | None = None) -> slice:
    """A member's share of `count` rows, by default this one's."""
    member = rank() if member is None else member
    return slice(count * member // _members, count * (member + 1) // _members)


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the job that `torchrun` describes, if any. Yields this member's own device."""
    global _members
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield device
        return
    device = _own_device(device)
    # torch has no NCCL on Windows. Gloo takes CUDA tensors too, more slowly.
    nccl = device.type == "cuda" and distributed.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if nccl else "gloo"
    with _explain_loss():
        distributed.init_process_group(backend, timeout=PATIENCE)
    _members = distributed.get_world_size()
    # Left alive, Gloo's threads may ask for the interpreter while it shuts down, which aborts it.
    # But after a failure NCCL would wait for the others.
    destroy = not nccl
    try:
        yield device
        destroy = True
    finally:
        _members = 1
        if destroy:
            distributed.destroy_process_group()


def all_reduce(tensor: Tensor) -> Tensor:
    """The sum over the members. Gradients flow back to each of them."""
    return _Total.apply(tensor) if _members > 1 else tensor


def mean(rows: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean of all the members' rows."""
    if _members == 1:
        return weights @ rows / weights.sum()
    sums = all_reduce(torch.cat([(weights @ rows).reshape(-1), weights.sum()[None]]))
    return (sums[:-1] / sums[-1]).reshape(rows.shape[1:])


def stacked(part: Tensor) -> Tensor:
    """All the members' rows, of which each may have any number. Gradients flow back to each."""
    if _members == 1:
        return part
    counts = all_reduce(len(part) * (torch.arange(_members) == rank())).tolist()
    return all_reduce(
        functional.pad(part, (0, 0, sum(counts[: rank()]), sum(counts[rank() + 1 :])))
    )


def gathered(part: Tensor, count: int) -> Tensor:
    """All `count` rows, from each member's `span` of them."""
    if _members == 1:
        return part
    whole = part.new_empty((count, *part.shape[1:]))
    whole[shard(count)] = part
    with _explain_loss():
        for member in range(_members):
            distributed.broadcast(whole[shard(count, member)], member)
    return whole


def broadcast(compute: Callable[[], Value]) -> Value:
    """Computed by the first member alone, so that all have the very same value."""
    box: list[Any] = [compute() if rank() == 0 else None]
    if _members > 1:
        with _explain_loss():
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]


def all_gather(own: Value) -> list[Value]:
    """Each member's value, in the order of their ranks."""
    if _members == 1:
        return [own]
    values = []
    for member in range(_members):
        box = [own]
        with _explain_loss():
            distributed.broadcast_object_list(box, member, device=torch.device("cpu"))
        values += box
    return values


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        summed = tensor.clone(memory_format=torch.contiguous_format)
        with _explain_loss():
            distributed.all_reduce(summed)
        return summed

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return all_reduce(gradients[0])


def _own_device(device: torch.device) -> torch.device:
    if device.type != "cuda":
        return torch.device("cpu")  # Gloo cannot reach MPS
    local, present = int(os.environ.get("LOCAL_WORLD_SIZE", "1")), torch.cuda.device_count()
    if local > present or (local > 1 and device.index is not None):
        raise RKMError(
            f"Each of this machine's {local} processes needs a GPU of its own, out of {present}. "
            f"Use --nproc-per-node gpu with {setting('device', 'cuda')}, "
            f"or {setting('device', 'cpu')}."
        )
    index = int(os.environ.get("LOCAL_RANK", "0")) if device.index is None else device.index
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


@contextmanager
def _explain_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RKMError(
            f"Lost contact with another process of this job ({str(error).splitlines()[0]}). "
            "See its output for the cause, then run the same command again to go on."
        ) from error
