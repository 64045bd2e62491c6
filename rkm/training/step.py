"""One step of the optimiser, shared among a team or replayed as a CUDA graph."""

import os
import sys
import warnings

import torch
from torch import Tensor

from rkm.training import distributed
from rkm.training.optimizers import Adam, Muon
from rkm.training.trainable import Trainable
from rkm.utils.errors import RKMError
from rkm.utils.memory import Shrinking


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
        self.at_once = Shrinking(sys.maxsize)

    def __call__(self, *batch: Tensor) -> Tensor:
        # CUDA takes its own copy before it returns. MPS may read the rows after they are freed.
        device = self.model.device
        return self.run(*(part.to(device, non_blocking=device.type == "cuda") for part in batch))

    def set_rate(self, lr: float) -> None:
        self.optimizer.lr = lr

    def run(self, *batch: Tensor) -> Tensor:
        rows, terms = len(batch[0]), None
        while terms is None:
            self.optimizer.zero_grad()
            try:
                terms = (
                    self._in_parts(*batch) if rows > self.at_once.size else self._back(1, *batch)
                )
            except RuntimeError as error:
                if not self.model.separable:
                    raise
                self.at_once.shrink(error, min(rows, self.at_once.size))
        if distributed.world_size() > 1:
            place = self.terms.index("loss")
            terms[place] = self._share_gradients(terms[place], rows)
        self.optimizer.step()
        return terms

    def _back(self, share: float, stored: Tensor, weights: Tensor, noise: Tensor) -> Tensor:
        """Add to the gradients: of the mean loss, or in a team of its sum."""
        terms = self.model.loss(self.model.prepare(stored), weights, noise)
        scale = len(stored) if distributed.world_size() > 1 else share
        (terms["loss"] if scale == 1 else scale * terms["loss"]).backward()
        self.terms = list(terms)
        return torch.stack([value.detach() for value in terms.values()])

    def _in_parts(self, *batch: Tensor) -> Tensor:
        means = []
        for part in zip(*(x.split(self.at_once.size) for x in batch), strict=True):
            share = len(part[0]) / len(batch[0])
            means.append(share * self._back(share, *part))
        return torch.stack(means).sum(0)

    def _share_gradients(self, own_mean: Tensor, rows: int) -> Tensor:
        """Leave every member with the loss of the whole batch and its gradient."""
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        parts = [*gradients, own_mean * rows, torch.full_like(own_mean, rows)]
        sums = distributed.all_reduce(torch.cat([part.flatten() for part in parts]))
        *means, loss, _ = (sums / sums[-1]).split([part.numel() for part in parts])
        for parameter, own, mean in zip(self.parameters, gradients, means, strict=True):
            # Fused Adam pairs a gradient with its channels-last parameter by position in memory.
            parameter.grad = own.copy_(mean.view(parameter.shape))
        return loss[0]


class GraphedStep(Step):
    """Launching these small kernels one by one takes several times as long as running them.

    The first batch of each length runs as usual, and the second is recorded. The result is
    overwritten by the next call. If recording fails, all further steps run as usual.
    """

    def __init__(self, model: Trainable, lr: float) -> None:
        super().__init__(model, lr)
        self.stream = torch.cuda.Stream(model.device)
        self.inputs: dict[int, list[Tensor]] = {}
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self.given_up = False

    def __call__(self, *batch: Tensor) -> Tensor:
        if self.given_up:
            return super().__call__(*batch)
        length = len(batch[0])
        if length not in self.inputs:
            self.inputs[length] = [part.to(self.model.device) for part in batch]
            return self._rehearse(self.inputs[length])
        for target, part in zip(self.inputs[length], batch, strict=True):
            target.copy_(part, non_blocking=True)
        if length not in self.graphs:
            self._record(length)
            if self.given_up:  # recording runs nothing, so this step is still to be taken
                return super().__call__(*batch)
        graph, terms = self.graphs[length]
        graph.replay()
        return terms

    def set_rate(self, lr: float) -> None:
        super().set_rate(lr)
        self.graphs.clear()  # they hold the old rate as a constant

    def _record(self, length: int) -> None:
        try:
            graph = torch.cuda.CUDAGraph()
            # The outer block restores the stream, which a failing `graph` leaves as its own.
            with (
                torch.cuda.stream(torch.cuda.current_stream(self.model.device)),
                torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"),
            ):
                terms = self.run(*self.inputs[length])
            self.graphs[length] = graph, terms
        except RuntimeError as error:
            self.given_up, self.graphs, self.inputs = True, {}, {}
            cause = str(error).strip().partition("\n")[0]
            warnings.warn(
                f"Training goes on more slowly, without CUDA graphs: recording one failed "
                f"({cause}). RKM_CUDA_GRAPHS=0 skips the attempt.",
                stacklevel=2,
            )

    def _rehearse(self, inputs: list[Tensor]) -> Tensor:
        """On the stream that will record, so that the libraries have set themselves up there."""
        main = torch.cuda.current_stream(self.model.device)
        self.stream.wait_stream(main)
        with torch.cuda.stream(self.stream):
            terms = self.run(*inputs)
        main.wait_stream(self.stream)
        return terms


def new_step(model: Trainable, lr: float) -> Step:
    graphed = model.device.type == "cuda" and model.capturable and distributed.world_size() == 1
    return (GraphedStep if graphed and graphs_wanted() else Step)(model, lr)


def graphs_wanted() -> bool:
    given = os.environ.get("RKM_CUDA_GRAPHS", "").strip()
    if given.lower() in ("0", "false", "no", "off"):
        return False
    if given.lower() in ("", "1", "true", "yes", "on"):
        return True
    raise RKMError(f"RKM_CUDA_GRAPHS={given} is not valid. Set it to 0 or 1.")
