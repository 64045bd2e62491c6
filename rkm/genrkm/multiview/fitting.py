"""Training a multi-view model in rounds that weigh down mismatched samples, and saving it."""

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

THRESHOLD = 1.0  # Each kind of score is scaled so that this is its threshold.
DEVIATIONS = 3  # Fewer flag more mismatches, and more samples that are merely hard.
FLOOR = 1e-12  # This keeps logarithms and quotients finite.


def disagreement(model: MultiView, stored: Tensor) -> np.ndarray:
    """Return for each row the worst score of a view against its estimate from the others."""
    scores = []
    for index in model.inferable:
        score = _label_scores if isinstance(model.views[index], Labels) else _error_scores
        scores.append(score(model, stored, index))
    return np.max(scores, axis=0).astype(float)


def _label_scores(model: MultiView, stored: Tensor, index: int) -> np.ndarray:
    """Return log₂(the label's mean probability over all rows / its probability in this row).

    This passes the threshold once the other views halve the label's probability. If it were
    compared with the label's frequency, a rare class that is not yet learnt would be flagged whole,
    and so never be learnt.
    """
    totals = torch.zeros(model.views[index].n_outputs, dtype=torch.float64)

    def measure(chunk: Tensor) -> Tensor:
        labels, logits = _held_out(model, chunk, index)
        totals.add_(logits.cpu().double().softmax(1).sum(0))
        return torch.stack([labels.float(), cross_entropy(logits, labels, reduction="none")], 1)

    labels, nll = in_chunks(model, measure, stored, "score").T
    mean_probabilities = (totals / len(stored)).clamp(min=FLOOR)[labels.long()]
    return ((nll + mean_probabilities.log()) / np.log(2)).numpy()


def _error_scores(model: MultiView, stored: Tensor, index: int) -> np.ndarray:
    """Return the root mean squared error, scaled so that the median is 0 and the threshold is 1.

    The threshold lies `DEVIATIONS` robust standard deviations above the median, and at least
    halfway to the error of guessing without the other views.
    """

    def measure(chunk: Tensor) -> Tensor:
        batch, inferred = _held_out(model, chunk, index)
        blind = model.decode_view(index, torch.zeros_like(model.eigenvalues)[None])
        guesses = inferred, blind.expand_as(inferred)
        return torch.stack([model.views[index].errors(batch, guess)[1] for guess in guesses], 1)

    errors, blind = in_chunks(model, measure, stored, "score").sqrt().T.numpy()
    typical = np.median(errors)
    spread = median_abs_deviation(errors, scale="normal")
    return (errors - typical) / max(DEVIATIONS * spread, (np.median(blind) - typical) / 2, FLOOR)


def _held_out(model: MultiView, stored: Tensor, index: int) -> tuple[Tensor, Tensor]:
    """Return a view as it was given, and as decoded from the others."""
    codes = model.encode_given(stored, [i != index for i in range(len(model.views))])
    return list(model.encoder.unpack(stored))[index], model.decode_view(index, codes)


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
    scores_by_round = []

    def score_again() -> tuple[np.ndarray, float]:
        trainer.finalize()
        scores_by_round.append(disagreement(model, stored))
        scores = np.mean(scores_by_round, axis=0)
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
    codes = encode(model, stored)
    classes = model.classes(stored)
    return Fitted(model, trainer.history, threshold, codes, classes, torch.from_numpy(scores))
