"""A trained model with the record of its training, its file, and training without weights."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rkm.genrkm.classes import Classes
from rkm.genrkm.models.base import Model, fewest_images
from rkm.genrkm.models.building import build, build_on, model_class, not_taken, saved_options
from rkm.genrkm.models.inference import encode
from rkm.io import checkpoint
from rkm.io.checkpoint import Tensors, in_order, named
from rkm.io.pixels import count_distinct
from rkm.nn.convolutional import MAX_SIDE, Architecture
from rkm.numerics.robust import OUTLIER_WEIGHT
from rkm.training.loop import Schedule, Trainer
from rkm.training.trainable import History
from rkm.utils.errors import RKMError

# Each file records how images are brought to the model's size. A change needs a new format.
RESIZE = "stretch, bicubic, on white"

Networks = tuple[nn.Module, nn.Module]  # a user's own encoder and decoder


@dataclass(frozen=True)
class Trained:
    """A model and what is known of its training images, with one row for each.

    Only a reweighted model has scores and a detector. The detector, the scan and the detail network
    stay packed as tensors, so that plain training does not depend on their code.
    """

    model: Model
    history: History  # for each epoch, the mean of each term that the model's loss logs
    codes: Tensor  # The sampler and the denoiser are fitted to these.
    weights: Tensor  # the diagonal of the paper's D
    scores: Tensor | None = None
    detector: Tensors | None = None
    scan: Tensors | None = None  # the scan's fitted checks, if it was used
    detail: Tensors | None = None  # the network that draws samples with detail, if there is one
    classes: Classes | None = None

    @property
    def flagged(self) -> Tensor:
        """Whether each training image is an outlier. A scheme may lower other weights too."""
        if self.scores is None or self.detector is None:
            return torch.zeros(len(self.codes), dtype=torch.bool)
        return self.scores > self.detector["cut"]

    @property
    def retained(self) -> Tensor:
        """Whether each training image counts: it is not flagged, rejected or a spare copy."""
        is_inlier = ~self.flagged & (self.weights > 2 * OUTLIER_WEIGHT)
        has_full_weight = self.weights == 1  # A flagged image has it if the reviewer kept it.
        return is_inlier | has_full_weight

    @property
    def retained_codes(self) -> Tensor:
        return self.codes[self.retained]

    def save(self, path: Path, **extras: Any) -> None:
        """Write the model's file. `extras` are JSON values, which `load_trained` returns."""
        groups = {
            "model": self.model.state_dict(),
            "images": named("per_image", [self.codes, self.weights, self.scores]),
            "detector": self.detector or {},
            "scan": self.scan or {},
            "detail": self.detail or {},
            "classes": {"numbers": self.classes.numbers} if self.classes else {},
        }
        settings = {
            "kind": self.model.kind,
            "architecture": asdict(self.model.architecture),
            "options": saved_options(self.model),
            "resize": RESIZE,
            "history": self.history,
            "extras": extras,
        }
        if self.classes:
            settings["classes"] = self.classes.names
        checkpoint.write(path, groups, settings)


def load_trained(path: Path, networks: Networks | None = None) -> tuple[Trained, dict[str, Any]]:
    """Return a file's model, on the CPU, and the extras that were saved with it."""
    groups, settings = checkpoint.read(path)
    _check_kind(path, settings)
    model = _empty_model(path, settings, networks)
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
    classes = None
    if "classes" in groups:
        classes = Classes(settings["classes"], groups["classes"]["numbers"])
    trained = Trained(model.eval(), settings["history"], codes, weights, scores, *packed, classes)
    return trained, settings["extras"]


def check_trainable(images: Tensor, n_components: int) -> None:
    """Refuse images that are too large, or too few to span the latent space."""
    count, height, width, _ = images.shape
    if max(height, width) > MAX_SIDE:
        raise RKMError(
            f"The images are {width}×{height} pixels, and the limit is {MAX_SIDE} on each side. "
            "Shrink them; 64 is usually enough."
        )
    needed = fewest_images(n_components)
    distinct = count_distinct(images, needed)
    if distinct < needed:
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
    return run_unweighted(Trainer(model, images, schedule, history or [], resume_file))


def run_unweighted(trainer: Trainer[Model]) -> Trained:
    """Do as `train` does, with a trainer that the caller has made."""
    trainer.run_until(trainer.schedule.epochs, "train")
    codes = encode(trainer.finalize(), trainer.images)
    return Trained(trainer.model, trainer.history, codes, trainer.weights)


def _check_kind(path: Path, settings: dict[str, Any]) -> None:
    kind = settings.get("kind")
    if kind == "multiview":
        raise RKMError(f"{path} has several views. Open it with MultiViewGenRKM.load in Python.")
    if kind == "repair":
        raise RKMError(f"{path} is what `rkm repair` learnt. Give it to `rkm repair --repairer`.")
    if not kind or "architecture" not in settings:
        raise RKMError(f"{path} holds no model. Check the path.")
    try:
        model_class(kind)
    except RKMError as error:
        raise RKMError(
            f"{path} holds a model of the kind {kind!r}. {error} "
            "If a later release wrote the file, upgrade rkm."
        ) from error
    unknown = not_taken(kind, settings["options"])
    if unknown:
        raise RKMError(f"{path} uses {min(unknown)}, which this release lacks. Upgrade rkm.")


def _empty_model(path: Path, settings: dict[str, Any], networks: Networks | None) -> Model:
    """Return an untrained model with the layers that the file describes."""
    kind, options, stored = settings["kind"], settings["options"], settings["architecture"]
    architecture = Architecture(**stored | {"channels": tuple(stored["channels"])})
    has_built_in_networks = bool(architecture.channels)
    if has_built_in_networks and networks:
        raise RKMError(f"{path} has the built-in networks. Load it without encoder and decoder.")
    if has_built_in_networks:
        return build(kind, architecture, options)
    if not networks:
        raise RKMError(
            f"{path} was trained with custom networks, whose code it does not hold. "
            "Load it in Python: RobustGenRKM.load(path, encoder=..., decoder=...)."
        )
    shape = architecture.height, architecture.width, architecture.colours
    return build_on(networks, kind, shape, architecture.n_components, options)
