"""Training by a recipe, which may be the paper's, ours, or anything between the two."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import torch
from scipy.stats import chi2
from torch import Tensor

from benchmarks.recipe.cases import Case
from benchmarks.recipe.literal import LiteralGenRKM
from rkm.genrkm.fitting import reweight
from rkm.genrkm.models.base import Model
from rkm.genrkm.models.building import build
from rkm.genrkm.models.inference import encode
from rkm.genrkm.outliers.fitting import Criteria, DetectorFitter
from rkm.genrkm.trained import Trained, load_trained, run_unweighted
from rkm.nn.convolutional import Architecture
from rkm.numerics.mcd import fast_mcd
from rkm.numerics.robust import hard_weights
from rkm.training.loop import Schedule, Trainer
from rkm.utils.errors import RKMError

# These are the paper's.
ARCHITECTURE = Architecture(28, 28, 1, channels=(32, 64), n_components=10)
SUPPORT_FRACTION, ALPHA = 0.75, 0.975

Weigh = Callable[[Model, Case], Tensor]


@dataclass(frozen=True)
class Training:
    """How a model learns, whatever its weights. The defaults are the paper's."""

    kind: str = "gen_rkm"  # or vae
    beta: float = 1
    lr: float = 1e-4
    batch_size: int = 200
    literal_loss: bool = True
    start_at_mean: bool = False  # whether the decoder starts out drawing the mean grey level
    ssim: float = 0

    def new_model(self, case: Case) -> Model:
        options = {"ssim": self.ssim} | ({"beta": self.beta} if self.kind == "vae" else {})
        mean_pixel = case.train.float().mean().item() / 255 if self.start_at_mean else 0.5
        model = build(self.kind, ARCHITECTURE, options, mean_pixel, case.seed)
        if self.kind == "gen_rkm" and self.literal_loss:
            return LiteralGenRKM(ARCHITECTURE, model.encoder, model.decoder)
        return model


def mcd_weights(model: Model, case: Case) -> Tensor:
    """Return the weights of eq. 9 and 10, from the codes of a solved model."""
    codes = encode(model, case.train).numpy()
    distances = fast_mcd(codes, SUPPORT_FRACTION, case.seed).distances(codes)
    return torch.from_numpy(hard_weights(distances, chi2.ppf(ALPHA, codes.shape[1]))).float()


def profile_weights(model: Model, case: Case) -> Tensor:
    """Return the weights that our default scheme gives in one round."""
    return DetectorFitter(case.train, Criteria(), case.seed).fit(model).weights


@dataclass(frozen=True)
class Runs:
    """The models of one case and one way of training.

    Each is kept in `folder`, and is trained only if it is not there.
    """

    case: Case
    training: Training
    folder: Path

    def unweighted(self, epochs: int) -> Trained:
        """Train without weights. A shorter run in the folder is continued."""

        def train() -> Trained:
            model, resume_file = self.training.new_model(self.case), self._path("resume")
            return _finish(Trainer(model, self.case.train, self._schedule(epochs), [], resume_file))

        return self._kept(f"{epochs}", train)

    def reweighted(self, weigh: Weigh, before: int, total: int) -> Trained:
        """Set the weights once, after `before` epochs, and fine-tune until `total` are done."""
        name = f"{before}-{weigh.__name__}"

        def train() -> Trained:
            base, images = self.unweighted(before), self.case.train
            schedule, resume_file = self._schedule(total - before), self._path(f"{name}-resume")
            weights = weigh(base.model, self.case)
            return _finish(
                Trainer(base.model, images, schedule, base.history, resume_file, weights)
            )

        return self._kept(f"{name}-{total}", train)

    def in_rounds(self, before: int, total: int) -> Trained:
        """Fine-tune as the pipeline does, with weights that are set anew in each round."""

        def train() -> Trained:
            schedule = self._schedule(total - before)
            return reweight(self.unweighted(before), self.case.train, Criteria(), schedule)

        return self._kept(f"{before}-rounds-{total}", train)

    def _schedule(self, epochs: int) -> Schedule:
        return Schedule(epochs, self.training.lr, self.training.batch_size, self.case.seed)

    def _kept(self, name: str, train: Callable[[], Trained]) -> Trained:
        path = self._path(f"{name}.safetensors")
        if not path.exists():
            train().save(path)
        trained, _ = load_trained(path)
        # A file does not say which loss its model learnt by.
        model = self.training.new_model(self.case)
        model.load_state_dict(trained.model.state_dict())
        return replace(trained, model=model.eval())

    def _path(self, ending: str) -> Path:
        case = self.case
        parts = case.dataset, case.clipped, case.seed, *astuple(self.training), ending
        return self.folder / "-".join(map(str, parts))


def _finish(trainer: Trainer[Model]) -> Trained:
    epochs = trainer.schedule.epochs
    if trainer.epochs_done > epochs:
        raise RKMError(f"The kept run is past epoch {epochs}. Use an empty folder.")
    return run_unweighted(trainer)  # It leaves the trainer's weights as they are.
