"""A trained model with the record of its training, and its file."""

from dataclasses import asdict, dataclass
from pathlib import Path

from torch import Tensor

from rkm import checkpoint
from rkm.models import Model, build
from rkm.networks import Architecture

History = list[dict[str, float]]


@dataclass(frozen=True)
class Trained:
    model: Model
    history: History  # per epoch, the mean of each term that the model's loss logs
    weights: Tensor  # per training image, the diagonal of D in the last epoch
    scores: Tensor  # per training image, the outlier score behind its weight; zero if unscored

    def save(self, path: Path) -> None:
        groups = {
            "model": self.model.state_dict(),
            "images": {"weights": self.weights, "scores": self.scores},
        }
        settings = {
            "kind": self.model.kind,
            "architecture": asdict(self.model.architecture),
            "options": self.model.options,
            "history": self.history,
        }
        checkpoint.write(path, groups, settings)

    @classmethod
    def load(cls, path: Path) -> "Trained":
        groups, settings = checkpoint.read(path)
        shape = settings["architecture"]
        architecture = Architecture(**shape | {"channels": tuple(shape["channels"])})
        model = build(settings["kind"], architecture, settings["options"])
        model.load_state_dict(groups["model"])
        return cls(model.eval(), settings["history"], **groups["images"])
