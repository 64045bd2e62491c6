"""One optimizer step, which several processes may share, or a GPU may replay as a CUDA graph."""

import os
import sys
import warnings

import torch
from torch import Tensor

from rkm.training import distributed
from rkm.training.optimizers import optimizers_for
from rkm.training.trainable import Trainable
from rkm.utils.errors import RKMError
from rkm.utils.memory import Shrinking


class Step:
    """Trains a model on one batch at each call, with optimizers of its own.

    A call takes the batch's stored rows, weights, noise and any labels, all on the CPU. It returns
    the loss terms, on the device, in the order of `term_names`. Nothing here waits for a GPU.
    """

    def __init__(self, model: Trainable, lr: float) -> None:
        self.model = model
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.optimizers = optimizers_for(model, lr)
        self.term_names: list[str] = []
        self.rows_at_once = Shrinking(sys.maxsize)

    def __call__(self, *batch: Tensor) -> Tensor:
        # CUDA takes its own copy before it returns. MPS may read the rows after they are freed.
        device = self.model.device
        return self.run(*(part.to(device, non_blocking=device.type == "cuda") for part in batch))

    def set_rate(self, lr: float) -> None:
        self._set_option("lr", lr)

    def run(self, *batch: Tensor) -> Tensor:
        """Take the step on a batch that is on the device already."""
        terms = self._compute_gradients(*batch)
        if distributed.world_size() > 1:
            index = self.term_names.index("loss")
            terms[index] = self._all_reduce_gradients(terms[index], len(batch[0]))
        for optimizer in self.optimizers:
            optimizer.step()
        return terms

    def _set_option(self, name: str, value: object) -> None:
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group[name] = value

    def _compute_gradients(self, *batch: Tensor) -> Tensor:
        """Run the backward pass. If a GPU's memory runs out, start again in smaller chunks."""
        rows = len(batch[0])
        while True:
            for optimizer in self.optimizers:
                optimizer.zero_grad()
            try:
                if rows <= self.rows_at_once.size:
                    return self._backward(1, *batch)
                return self._backward_in_chunks(*batch)
            except RuntimeError as error:
                if not self.model.separable:
                    raise
                self.rows_at_once.shrink(error, min(rows, self.rows_at_once.size))

    def _backward(self, share: float, stored: Tensor, *others: Tensor) -> Tensor:
        """Add to the gradients the part of these rows, which are this `share` of those given.

        One process differentiates the mean loss. Several processes differentiate its sum, and
        divide by the number of rows once they have added up their gradients.
        """
        terms = self.model.loss(self.model.prepare(stored), *others)
        scale = len(stored) if distributed.world_size() > 1 else share
        loss = terms["loss"] if scale == 1 else scale * terms["loss"]
        loss.backward()
        self.term_names = list(terms)
        return torch.stack([value.detach() for value in terms.values()])

    def _backward_in_chunks(self, *batch: Tensor) -> Tensor:
        terms = []
        for chunk in zip(*(part.split(self.rows_at_once.size) for part in batch), strict=True):
            share = len(chunk[0]) / len(batch[0])
            terms.append(share * self._backward(share, *chunk))
        return torch.stack(terms).sum(0)

    def _all_reduce_gradients(self, own_loss: Tensor, rows: int) -> Tensor:
        """Give every process the gradient of the whole batch's mean loss, and return that loss."""
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        # The sum of the losses and the number of rows travel in the same message.
        parts = [*gradients, own_loss * rows, torch.full_like(own_loss, rows)]
        sums = distributed.all_reduce(torch.cat([part.flatten() for part in parts]))
        *means, loss, _ = (sums / sums[-1]).split([part.numel() for part in parts])
        for parameter, gradient, mean in zip(self.parameters, gradients, means, strict=True):
            # Fused Adam pairs a gradient with its channels-last parameter by position in memory.
            parameter.grad = gradient.copy_(mean.view(parameter.shape))
        return loss[0]


class GraphedStep(Step):
    """A step that is replayed as a CUDA graph.

    Launching its small kernels one by one takes several times as long as running them. The first
    batch of each length runs as usual, and the second is recorded. A call's result is overwritten
    by the next call. If recording fails, all further steps run as usual.
    """

    def __init__(self, model: Trainable, lr: float) -> None:
        super().__init__(model, lr)
        self.stream = torch.cuda.Stream(model.device)
        # Both are keyed by the length of the batch.
        self.inputs: dict[int, list[Tensor]] = {}
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self.given_up = False

    def __call__(self, *batch: Tensor) -> Tensor:
        if self.given_up:
            return super().__call__(*batch)
        length = len(batch[0])
        if length not in self.inputs:
            self.inputs[length] = [part.to(self.model.device) for part in batch]
            return self._warm_up(self.inputs[length])
        for target, part in zip(self.inputs[length], batch, strict=True):
            target.copy_(part, non_blocking=True)
        if length not in self.graphs:
            self._record(length)
            if self.given_up:  # Recording runs nothing, so this step is still to be taken.
                return super().__call__(*batch)
        graph, terms = self.graphs[length]
        graph.replay()
        return terms

    def set_rate(self, lr: float) -> None:
        super().set_rate(lr)
        self.graphs.clear()  # They hold the old rate as a constant.

    def _record(self, length: int) -> None:
        # Adam refuses to be recorded without this flag, and warns if it is set in other steps.
        # The fused kernel and its state are the same either way.
        self._set_option("capturable", True)
        try:
            graph = torch.cuda.CUDAGraph()
            # The outer block restores the current stream, which a failing `graph` does not do.
            with (
                torch.cuda.stream(torch.cuda.current_stream(self.model.device)),
                torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"),
            ):
                terms = self.run(*self.inputs[length])
            self.graphs[length] = graph, terms
        except RuntimeError as error:
            self.given_up = True
            self.graphs.clear()
            self.inputs.clear()
            cause = str(error).strip().partition("\n")[0]
            warnings.warn(
                f"Training goes on more slowly, without CUDA graphs: recording one failed "
                f"({cause}). RKM_CUDA_GRAPHS=0 skips the attempt.",
                stacklevel=2,
            )
        finally:
            self._set_option("capturable", False)

    def _warm_up(self, inputs: list[Tensor]) -> Tensor:
        """Take a step on the stream that will record.

        The CUDA libraries and the optimizers set themselves up in it, which a graph must not hold.
        """
        main = torch.cuda.current_stream(self.model.device)
        self.stream.wait_stream(main)
        with torch.cuda.stream(self.stream):
            terms = self.run(*inputs)
        main.wait_stream(self.stream)
        return terms


def new_step(model: Trainable, lr: float) -> Step:
    """Return the quickest kind of step that this model and its device allow."""
    can_record = model.device.type == "cuda" and model.capturable and distributed.world_size() == 1
    if can_record and graphs_wanted():
        return GraphedStep(model, lr)
    return Step(model, lr)


def graphs_wanted() -> bool:
    """Return False if the variable RKM_CUDA_GRAPHS turns CUDA graphs off."""
    given = os.environ.get("RKM_CUDA_GRAPHS", "").strip()
    if given.lower() in ("0", "false", "no", "off"):
        return False
    if given.lower() in ("", "1", "true", "yes", "on"):
        return True
    raise RKMError(f"RKM_CUDA_GRAPHS={given} is not valid. Set it to 0 or 1.")
