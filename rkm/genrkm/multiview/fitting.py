"""Training a multi-view model in rounds that weigh down bad samples, and saving it."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rkm.genrkm import fitting
from rkm.genrkm.fitting import Weighed, in_rounds
from rkm.genrkm.models.inference import encode
from rkm.genrkm.multiview.model import MultiView
from rkm.genrkm.multiview.outliers import THRESHOLD, SampleScorer, Screened
from rkm.genrkm.multiview.views import KINDS, classes_of
from rkm.io import checkpoint
from rkm.io.checkpoint import in_order, named
from rkm.numerics.robust import hard_weights, threshold_at_rate
from rkm.training.loop import Schedule, Trainer
from rkm.training.trainable import History
from rkm.utils.errors import RKMError
from rkm.utils.seeds import derive_seed


@dataclass(frozen=True)
class Fitted:
    """A trained model, with what it found for each training sample."""

    model: MultiView
    history: History
    threshold: float  # A sample is flagged if its score is above this.
    codes: Tensor
    classes: Tensor  # with a column for each view of labels
    scores: Tensor

    def save(self, path: Path, parameters: dict[str, Any]) -> None:
        samples = named("per_sample", [self.codes, self.classes, self.scores])
        settings = {
            "kind": self.model.kind,
            "views": [{"kind": view.kind, **asdict(view)} for view in self.model.views],
            "history": self.history,
            "cut": self.threshold,
            "parameters": parameters,
        }
        checkpoint.write(path, {"model": self.model.state_dict(), "samples": samples}, settings)


def load_fitted(path: Path) -> tuple[Fitted, dict[str, Any]]:
    """Return the model, on the CPU, and the parameters saved with it."""
    groups, settings = checkpoint.read(path)
    if settings.get("kind") != MultiView.kind:
        raise RKMError(
            f"{path} holds no multi-view model. Open a model of images with RobustGenRKM.load."
        )
    unknown = {view["kind"] for view in settings["views"]} - KINDS.keys()
    if unknown:
        raise RKMError(f"{path} has a view of {min(unknown)}, new to this release. Upgrade rkm.")
    views = [KINDS[view.pop("kind")](**view) for view in settings["views"]]
    codes, classes, scores = in_order("per_sample", groups["samples"])
    model = MultiView(views, codes.shape[1])
    model.load_state_dict(groups["model"])
    fitted = Fitted(model.eval(), settings["history"], settings["cut"], codes, classes, scores)
    return fitted, settings["parameters"]


def fit(
    model: MultiView, data: Screened, contamination: float | None, schedule: Schedule
) -> Fitted:
    """Warm up with unit weights, then weigh anew in each round."""
    # Each half of a batch has to span the subspace.
    schedule = replace(schedule, batch_size=2 * schedule.batch_size)
    trainer = Trainer(model, data.stored, schedule, [], None)
    warm_up = max(1, round(schedule.epochs * fitting.WARM_UP_SHARE))
    scorer = SampleScorer(model, data, contamination, derive_seed(schedule.seed, "detect"))

    def score_again() -> tuple[np.ndarray, float]:
        trainer.finalize()
        scores = scorer.score()
        if contamination is None:
            return scores, THRESHOLD
        return scores, threshold_at_rate(scores, contamination, THRESHOLD)

    def weigh() -> Weighed:
        scores, threshold = score_again()
        weights = torch.from_numpy(hard_weights(scores, threshold)).float()
        return weights, int((scores > threshold).sum())

    trainer.run_until(warm_up, "train")
    if schedule.epochs > warm_up:
        in_rounds(trainer, weigh, first=warm_up, settles=False)
    scores, threshold = score_again()
    codes = encode(model, data.stored)
    classes = classes_of(data.views, data.stored)
    return Fitted(model, trainer.history, threshold, codes, classes, torch.from_numpy(scores))
