"""Training in rounds that weigh down disagreeing samples, the result, and its file."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rkm import checkpoint, recipe
from rkm.errors import RKMError
from rkm.inference import encode
from rkm.multiview.disagreement import CUT, disagreement
from rkm.multiview.model import MultiView
from rkm.multiview.views import KINDS
from rkm.reweighting import ROUNDS
from rkm.robust import cut_at_rate, step
from rkm.saved_names import in_order, named
from rkm.trained import History
from rkm.training import Schedule, Trainer


@dataclass(frozen=True)
class Fitted:
    model: MultiView
    history: History
    cut: float  # a sample is flagged if its score is above this
    codes: Tensor
    classes: Tensor  # (N, label views)
    scores: Tensor

    def save(self, path: Path, parameters: dict[str, Any]) -> None:
        samples = named("per_sample", [self.codes, self.classes, self.scores])
        settings = {
            "kind": self.model.kind,
            "views": [{"kind": view.kind, **asdict(view)} for view in self.model.views],
            "history": self.history,
            "cut": self.cut,
            "parameters": parameters,
        }
        checkpoint.write(path, {"model": self.model.state_dict(), "samples": samples}, settings)


def load_fitted(path: Path) -> tuple[Fitted, dict[str, Any]]:
    """The model, on the CPU, and the parameters saved with it."""
    groups, settings = checkpoint.read(path)
    if settings.get("kind") != MultiView.kind:
        raise RKMError(
            f"{path} holds no multi-view model. Open a model of images with RobustGenRKM.load."
        )
    if unknown := {view["kind"] for view in settings["views"]} - KINDS.keys():
        raise RKMError(f"{path} has a view of {min(unknown)}, new to this release. Upgrade rkm.")
    views = [KINDS[view.pop("kind")](**view) for view in settings["views"]]
    codes, classes, scores = in_order("per_sample", groups["samples"])
    model = MultiView(views, codes.shape[1])
    model.load_state_dict(groups["model"])
    fitted = Fitted(model.eval(), settings["history"], settings["cut"], codes, classes, scores)
    return fitted, settings["parameters"]


def fit(model: MultiView, stored: Tensor, rate: float | None, schedule: Schedule) -> Fitted:
    """Warm up with unit weights, then weigh anew in each round. `rate` is the share to flag.

    A score is the mean over the rounds, since the networks come to memorise any mismatch that is
    not flagged.
    """
    # Each half of a batch has to span the subspace.
    schedule = replace(schedule, batch_size=2 * schedule.batch_size)
    trainer = Trainer(model, stored, schedule, [], None)
    warm_up = max(1, round(schedule.epochs * recipe.WARM_UP_SHARE))
    rounds = []
    for stop in np.unique(np.linspace(warm_up, schedule.epochs, ROUNDS + 1).astype(int)).tolist():
        trainer.run_until(stop, f"train, {int((trainer.weights < 1).sum())} flagged")
        trainer.finalize()
        rounds.append(disagreement(model, stored))
        scores = np.mean(rounds, axis=0)
        cut = CUT if rate is None else cut_at_rate(scores, rate, CUT)
        trainer.weights = torch.from_numpy(step(scores, cut)).float()
    codes, classes = encode(model, stored), model.classes(stored)
    return Fitted(model, trainer.history, cut, codes, classes, torch.from_numpy(scores))
