"""A trained model with the record of its training, and its file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rkm.genrkm.models.base import Model, fewest_images
from rkm.genrkm.models.building import MODELS, build, build_on, not_taken
from rkm.genrkm.models.inference import encode
from rkm.io import checkpoint
from rkm.io.checkpoint import in_order, named
from rkm.io.pixels import count_distinct
from rkm.nn.convolutional import MAX_SIDE, Architecture
from rkm.numerics.robust import OUTLIER_WEIGHT
from rkm.training.loop import Schedule, Trainer
from rkm.training.trainable import History
from rkm.utils import plugins
from rkm.utils.errors import RKMError

# How files of other sizes are brought to the model's. A change here needs a new format.
RESIZE = "stretch, bicubic, on white"


@dataclass(frozen=True)
class Trained:
    model: Model
    history: History  # per epoch, the mean of each term that the model's loss logs
    codes: Tensor  # of the training images; samplers and the denoiser are fitted to them
    weights: Tensor  # per training image, the diagonal of D
    # Only a reweighted model has these. The detector stays packed, so that base training does not
    # depend on the code of detection.
    scores: Tensor | None = None
    detector: checkpoint.Tensors | None = None
    scan: checkpoint.Tensors | None = None  # if the scan was part of the evidence
    detail: checkpoint.Tensors | None = None  # the network that adds it, if there is one

    @property
    def flagged(self) -> Tensor:
        """Per training image. A scheme may also give less than full weight to others."""
        if self.scores is None or self.detector is None:
            return torch.zeros(len(self.codes), dtype=torch.bool)
        return self.scores > self.detector["cut"]

    @property
    def retained_codes(self) -> Tensor:
        """The codes of the training images that count: no outlier, reject or spare copy."""
        # A flagged image has full weight if a person has kept it.
        counts = ~self.flagged & (self.weights > 2 * OUTLIER_WEIGHT) | (self.weights == 1)
        return self.codes[counts]

    def save(self, path: Path, **extras: Any) -> None:
        images = named("per_image", [self.codes, self.weights, self.scores])
        groups = {"model": self.model.state_dict(), "images": images}
        settings = {
            "kind": self.model.kind,
            "architecture": asdict(self.model.architecture),
            "options": self.model.options,
            "resize": RESIZE,
            "history": self.history,
            "extras": extras,
        }
        groups |= {"detector": self.detector or {}, "scan": self.scan or {}}
        groups["detail"] = self.detail or {}
        checkpoint.write(path, groups, settings)


def load_trained(
    path: Path, networks: tuple[nn.Module, nn.Module] | None = None
) -> tuple[Trained, dict[str, Any]]:
    """The model, on the CPU, and the extras saved with it."""
    groups, settings = checkpoint.read(path)
    if settings.get("kind") == "multiview":
        raise RKMError(f"{path} has several views. Open it with MultiViewGenRKM.load in Python.")
    if settings.get("kind") == "repair":
        raise RKMError(f"{path} is what `rkm repair` learnt. Give it to `rkm repair --repairer`.")
    if settings.get("kind") not in [*MODELS, *plugins.names("models")]:
        raise RKMError(
            f"{path} holds no model that this release knows. Check the path, upgrade rkm or, "
            "if the model is your own, put its file in rkm/plugins/models/."
        )
    if unknown := not_taken(settings["kind"], settings["options"]):
        raise RKMError(f"{path} uses {min(unknown)}, which this release lacks. Upgrade rkm.")
    shape = settings["architecture"]
    architecture = Architecture(**shape | {"channels": tuple(shape["channels"])})
    if architecture.channels and not networks:
        model = build(settings["kind"], architecture, settings["options"])
    elif networks and not architecture.channels:
        size = architecture.height, architecture.width, architecture.colours
        model = build_on(
            networks, settings["kind"], size, architecture.n_components, settings["options"]
        )
    elif networks:
        raise RKMError(f"{path} has the built-in networks. Load it without encoder and decoder.")
    else:
        raise RKMError(
            f"{path} was trained with custom networks, whose code it does not hold. "
            "Load it in Python: RobustGenRKM.load(path, encoder=..., decoder=...)."
        )
    try:
        model.load_state_dict(groups["model"])
    except RuntimeError as error:
        raise RKMError(
            f"The weights in {path} do not fit these networks. "
            "Pass an encoder and a decoder with the layers that it was trained with."
        ) from error
    codes, weights, *rest = in_order("per_image", groups["images"])
    scores = rest[0] if rest else None
    packed = groups.get("detector"), groups.get("scan"), groups.get("detail")
    trained = Trained(model.eval(), settings["history"], codes, weights, scores, *packed)
    return trained, settings["extras"]


def check_trainable(images: Tensor, n_components: int) -> None:
    count, height, width, _ = images.shape
    if max(height, width) > MAX_SIDE:
        raise RKMError(
            f"The images are {width}×{height} pixels, and the limit is {MAX_SIDE} on each side. "
            "Shrink them; 64 is usually enough."
        )
    needed = fewest_images(n_components)
    if (distinct := count_distinct(images, needed)) < needed:
        found = (
            f"only {count} images"
            if distinct == count
            else f"{count} images, only {distinct} distinct"
        )
        raise RKMError(f"Too few to learn from: {found}. Give at least {needed} different images.")


def train(
    model: Model,
    images: Tensor,
    schedule: Schedule,
    history: History | None = None,
    resume_file: Path | None = None,
) -> Trained:
    """Train with unit weights on uint8 (N, H, W, C) images, then solve on all of them."""
    trainer = Trainer(model, images, schedule, history or [], resume_file)
    trainer.run_until(schedule.epochs, "train")
    return Trained(model, trainer.history, encode(trainer.finalize(), images), trainer.weights)
