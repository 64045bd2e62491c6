"""Which rows make up an epoch's batches. `order` lists all the rows, whatever their names."""

import torch
from torch import Generator, Tensor


def shuffled(order: Tensor, size: int, rng: Generator) -> tuple[Tensor, ...]:
    """Each row once. The remainder is spread: a short last batch could not span the subspace."""
    order = order[torch.randperm(len(order), generator=rng)]
    return order.tensor_split(max(1, len(order) // size))


def drawn(
    order: Tensor, weights: Tensor, steps: int, size: int, rng: Generator
) -> tuple[Tensor, ...]:
    """Each row as often as its weight deserves, to within one, by systematic sampling."""
    order, count = order[torch.randperm(len(order), generator=rng)], steps * size
    ends = weights[order].double().cumsum(0)
    marks = torch.randperm(count, generator=rng).double() + torch.rand((), generator=rng)
    return order[torch.searchsorted(ends, marks / count * ends[-1])].split(size)
