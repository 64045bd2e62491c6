"""One step of the optimiser, shared among a team or replayed as a CUDA graph."""

import torch
from torch import Tensor

from rkm.models.base import Trainable
from rkm.runtime import distributed
from rkm.training.adam import Adam
from rkm.training.muon import Muon


class Step:
    """Called with a batch's stored rows, weights and noise, all on the CPU.

    Returns the loss terms named in `terms`, on the device. Nothing here waits for a GPU.
    """

    def __init__(self, model: Trainable, lr: float) -> None:
        self.model, self.parameters = model, [p for p in model.parameters() if p.requires_grad]
        self.terms: list[str] = []
        matrices = model.matrices()
        rest = [p for p in self.parameters if all(p is not matrix for matrix in matrices)]
        adam = Adam(rest, lr, fused=model.device.type in ("cpu", "cuda"))
        self.optimizer = Muon(matrices, adam) if matrices else adam

    def __call__(self, *batch: Tensor) -> Tensor:
        return self.run(*(part.to(self.model.device, non_blocking=True) for part in batch))

    def set_rate(self, lr: float) -> None:
        self.optimizer.lr = lr

    def run(self, stored: Tensor, weights: Tensor, noise: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        terms = self.model.loss(self.model.prepare(stored), weights, noise)
        if distributed.size() > 1:
            terms["loss"] = self._share_gradients(terms["loss"], len(stored))
        else:
            terms["loss"].backward()
        self.optimizer.step()
        self.terms = list(terms)
        return torch.stack([value.detach() for value in terms.values()])

    def _share_gradients(self, own_mean: Tensor, rows: int) -> Tensor:
        """Leave every member with the loss of the whole batch and its gradient."""
        own_sum = own_mean * rows
        gradients = torch.autograd.grad(own_sum, self.parameters)
        parts = [*gradients, own_sum.detach(), torch.full_like(own_sum, rows)]
        sums = distributed.total(torch.cat([part.flatten() for part in parts]))
        *means, loss, _ = (sums / sums[-1]).split([part.numel() for part in parts])
        for parameter, gradient in zip(self.parameters, means, strict=True):
            # Fused Adam pairs a gradient with its channels-last parameter by position in memory.
            parameter.grad = torch.empty_like(parameter).copy_(gradient.view(parameter.shape))
        return loss[0]


class GraphedStep(Step):
    """Launching these small kernels one by one takes several times as long as running them.

    The first batch of each length runs as usual, and the second is recorded. The result is
    overwritten by the next call.
    """

    def __init__(self, model: Trainable, lr: float) -> None:
        super().__init__(model, lr)
        self.stream = torch.cuda.Stream(model.device)
        self.inputs: dict[int, list[Tensor]] = {}
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, *batch: Tensor) -> Tensor:
        length = len(batch[0])
        if length not in self.inputs:
            self.inputs[length] = [part.to(self.model.device) for part in batch]
            return self._rehearse(self.inputs[length])
        for target, part in zip(self.inputs[length], batch, strict=True):
            target.copy_(part, non_blocking=True)
        if length not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                self.graphs[length] = graph, self.run(*self.inputs[length])
        graph, terms = self.graphs[length]
        graph.replay()
        return terms

    def set_rate(self, lr: float) -> None:
        super().set_rate(lr)
        self.graphs.clear()  # they hold the old rate as a constant

    def _rehearse(self, inputs: list[Tensor]) -> Tensor:
        """On the stream that will record, so that the libraries have set themselves up there."""
        main = torch.cuda.current_stream(self.model.device)
        self.stream.wait_stream(main)
        with torch.cuda.stream(self.stream):
            terms = self.run(*inputs)
        main.wait_stream(self.stream)
        return terms


def new_step(model: Trainable, lr: float) -> Step:
    graphed = model.device.type == "cuda" and model.capturable and distributed.size() == 1
    return (GraphedStep if graphed else Step)(model, lr)
