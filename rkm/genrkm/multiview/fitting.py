"""Training in rounds that weigh down disagreeing samples, the result, and its file."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import median_abs_deviation
from torch import Tensor
from torch.nn.functional import cross_entropy

from rkm.genrkm import fitting
from rkm.genrkm.fitting import Weighed, in_rounds
from rkm.genrkm.models.inference import encode, in_chunks
from rkm.genrkm.multiview.model import MultiView
from rkm.genrkm.multiview.views import KINDS, Labels
from rkm.io import checkpoint
from rkm.io.checkpoint import in_order, named
from rkm.numerics.robust import hard_weights, threshold_at_rate
from rkm.training.loop import Schedule, Trainer
from rkm.training.trainable import History
from rkm.utils.errors import RKMError

CUT = 1.0
DEVIATIONS = 3  # fewer flag more mismatches, and more samples that are merely hard
FLOOR = 1e-12


def disagreement(model: MultiView, stored: Tensor) -> np.ndarray:
    """Per row, the worst score of a view against its estimate from the others."""
    scorers = {
        index: _label_scores if isinstance(model.views[index], Labels) else _error_scores
        for index in model.inferable
    }
    scores = [scorer(model, stored, index) for index, scorer in scorers.items()]
    return np.max(scores, axis=0).astype(float)


def _label_scores(model: MultiView, stored: Tensor, index: int) -> np.ndarray:
    """log₂(the label's mean probability over all rows / its probability in this row).

    It passes `CUT` once the other views halve the label's chance. Judged against its frequency
    instead, a rare class that is not yet learnt would be flagged whole, and so never be learnt.
    """
    totals = torch.zeros(model.views[index].n_outputs, dtype=torch.float64)

    def measure(chunk: Tensor) -> Tensor:
        labels, logits = _held_out(model, chunk, index)
        totals.add_(logits.cpu().double().softmax(1).sum(0))
        return torch.stack([labels.float(), cross_entropy(logits, labels, reduction="none")], 1)

    labels, surprise = in_chunks(model, measure, stored, "score").T
    chances = (totals / len(stored)).clamp(min=FLOOR)[labels.long()]
    return ((surprise + chances.log()) / np.log(2)).numpy()


def _error_scores(model: MultiView, stored: Tensor, index: int) -> np.ndarray:
    """The root mean squared error, scaled so that the median is 0 and the limit is `CUT`.

    The limit lies `DEVIATIONS` robust deviations above the median, and at least halfway to the
    error of guessing without the other views.
    """

    def measure(chunk: Tensor) -> Tensor:
        batch, inferred = _held_out(model, chunk, index)
        blind = model.decode_view(index, torch.zeros_like(model.eigenvalues)[None])
        guesses = inferred, blind.expand_as(inferred)
        return torch.stack([model.views[index].errors(batch, guess)[1] for guess in guesses], 1)

    errors, blind = in_chunks(model, measure, stored, "score").sqrt().T.numpy()
    typical, spread = np.median(errors), median_abs_deviation(errors, scale="normal")
    return (errors - typical) / max(DEVIATIONS * spread, (np.median(blind) - typical) / 2, FLOOR)


def _held_out(model: MultiView, stored: Tensor, index: int) -> tuple[Tensor, Tensor]:
    """A view as given, and as decoded from the others."""
    codes = model.encode_given(stored, [i != index for i in range(len(model.views))])
    return list(model.encoder.unpack(stored))[index], model.decode_view(index, codes)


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


def fit(
    model: MultiView, stored: Tensor, contamination: float | None, schedule: Schedule
) -> Fitted:
    """Warm up with unit weights, then weigh anew in each round.

    A score is the mean over the rounds, since the networks come to memorise any mismatch that is
    not flagged.
    """
    # Each half of a batch has to span the subspace.
    schedule = replace(schedule, batch_size=2 * schedule.batch_size)
    trainer = Trainer(model, stored, schedule, [], None)
    warm_up = max(1, round(schedule.epochs * fitting.WARM_UP_SHARE))
    rounds = []

    def judged() -> tuple[np.ndarray, float]:
        trainer.finalize()
        rounds.append(disagreement(model, stored))
        scores = np.mean(rounds, axis=0)
        return scores, CUT if contamination is None else threshold_at_rate(
            scores, contamination, CUT
        )

    def weigh() -> Weighed:
        scores, cut = judged()
        return torch.from_numpy(hard_weights(scores, cut)).float(), int((scores > cut).sum())

    trainer.run_until(warm_up, "train")
    if schedule.epochs > warm_up:
        in_rounds(trainer, weigh, first=warm_up, settles=False)
    scores, cut = judged()
    codes, classes = encode(model, stored), model.classes(stored)
    return Fitted(model, trainer.history, cut, codes, classes, torch.from_numpy(scores))
