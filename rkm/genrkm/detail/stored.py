"""A trained detail network with all that belongs to it, as a model's file holds it."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from rkm.genrkm.detail.codes import CodeSpace
from rkm.genrkm.detail.copies import CopyCheck, Measures
from rkm.genrkm.detail.flow import Flow
from rkm.genrkm.detail.plan import Plan
from rkm.genrkm.models.base import Model
from rkm.io.checkpoint import Tensors, in_order, named


@dataclass(frozen=True)
class Detail:
    flow: Flow
    space: CodeSpace
    codes: Tensor  # of the training images that count, in their order
    check: CopyCheck  # of every image that the flow has learnt, also in earlier fits
    losses: list[float]  # one for each epoch of all trainings
    copies: Measures

    @property
    def plan(self) -> Plan:
        """That of the last training."""
        return Plan(*self.flow.plan.tolist())

    def to_tensors(self) -> Tensors:
        tensors = {name: tensor.cpu() for name, tensor in self.flow.state_dict().items()}
        tensors |= named("code_space", self.space) | named("copy_check", self.check)
        tensors |= {
            "mirrors": torch.tensor(self.flow.mirrors),
            "codes": self.codes,
            "losses": torch.tensor(self.losses, dtype=torch.float64),
        }
        for images, figures in self.copies.items():
            for name, value in figures.items():
                tensors[f"copies.{images}.{name}"] = torch.tensor(value, dtype=torch.float64)
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors, model: Model) -> Self:
        """Unpack the detail of a model, onto its device."""
        space = CodeSpace(*in_order("code_space", tensors))
        architecture = model.architecture
        shape = architecture.height, architecture.width, architecture.colours
        flow = Flow(shape, space, Plan(*tensors["plan"].tolist()))
        flow.load_state_dict({name: tensors[name] for name in flow.state_dict()})
        flow.mirrors = bool(tensors["mirrors"])
        copies: Measures = {}
        for key in (key for key in tensors if key.startswith("copies.")):
            _, images, name = key.split(".")
            copies.setdefault(images, {})[name] = tensors[key].item()
        return cls(
            flow=flow.to(model.device).eval(),
            space=space,
            codes=tensors["codes"],
            check=CopyCheck(*in_order("copy_check", tensors)),
            losses=tensors["losses"].tolist(),
            copies=copies,
        )
