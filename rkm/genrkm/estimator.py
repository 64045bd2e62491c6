"""Robust Gen-RKM as a scikit-learn estimator."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from rkm.genrkm import fitting
from rkm.genrkm.detail import STEPS, draw, noise_seeds, with_detail
from rkm.genrkm.fitting import remaining_contamination, with_rejected
from rkm.genrkm.generation import fit_sampler, latent_search
from rkm.genrkm.models import inference
from rkm.genrkm.models.base import Model, fewest_images
from rkm.genrkm.models.building import VARIANTS, resolve_variant
from rkm.genrkm.outliers.model_detector import Criteria, Detector
from rkm.genrkm.outliers.overrides import WeightOverrides, check_enough_left
from rkm.genrkm.outliers.scan_detector import EVIDENCE, ScanEvidence, check_originals, scan_for
from rkm.genrkm.trained import Trained, check_trainable, load_trained
from rkm.io.arrays import as_images, check_full_range, has_channel_axis, like_fitted, wants_scan
from rkm.io.image_set import ImageSet
from rkm.io.sources import announced, as_image_set
from rkm.legacy.models import upgraded
from rkm.numerics.mixture import Mixture
from rkm.scan.duplicates.search import among_images
from rkm.scan.result import ScanResult
from rkm.training import distributed
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError, parameter
from rkm.utils.memory import explaining_memory
from rkm.utils.parameters import (
    COUNT,
    Seed,
    as_codes,
    as_decisions,
    as_tensor,
    bit_depth_of,
    check_shared_parameters,
    contamination_of,
    is_count,
    plain_parameters,
    require,
    seed_of,
)
from rkm.utils.precision import preferring
from rkm.utils.progress import showing

SAVED_PARAMETERS = (
    *("model", "sigma", "contamination", "epochs", "learning_rate", "batch_size"),
    *("warm_start", "random_state"),
)


class RobustGenRKM(OutlierMixin, TransformerMixin, BaseEstimator):
    """Finds the bad images in a set, and learns a generator and a denoiser from the others.

    Images are (N, H, W) or (N, H, W, C) arrays, uint8 or float in [0, 1], from 8×8 to 256×256.
    They come back in the same layout, as float32 in [0, 1].

    Parameters
    ----------
    n_components
        Latent dimensions, up to 228. More keep more detail.
    model
        "gen_rkm", or the Stiefel RKM with its deterministic, noisy or split loss: "stiefel",
        "stiefel_noisy" or "stiefel_split".
    sigma
        The deviation of the noise that the last two add to the codes in training.
    contamination
        The share of bad images, from 0 to 0.5, if you know it. Images that `decisions` rejects
        count towards it. "auto" sets its own cut.
    evidence
        "model" finds them by the generator and the pixels. "scan" adds `rkm.Scanner`, which
        photographs need, and which downloads a network once. "auto", the default, adds it for
        images in colour or over 32 pixels. Without the network, `fit` stops before training.
    backbone
        The scan's network, as for `rkm.Scanner`.
    bit_depth
        How many bits 16-bit `originals` use, if they do not say. None finds it out.
    epochs
        Passes over the images, in all. None is 30·√(3000/N): 164 for 100 images, 7 for 60,000.
    learning_rate
        Adam's rate.
    batch_size
        Images per step. None is 50, or twice `n_components` if that is more.
    detail
        Whether to train a second network, which adds to samples what the codes cannot hold.
    detail_steps
        That network's training steps. The default takes minutes on a CPU; more give better samples.
    encoder, decoder
        Your own torch modules, from float (N, C, H, W) to (N, d) and back to images in [0, 1].
        Copies of them are trained.
    device
        "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda", "cuda:<index>" or "mps".
    precision
        The networks': "float32", "bfloat16", or "auto" for bfloat16 where it is quicker.
    warm_start
        Whether a further `fit` goes on from the fitted model, on the same or other images, for
        `epochs` and `detail_steps` more.
    verbose
        Whether to show progress bars.
    random_state
        An integer makes `fit` repeatable.

    Attributes
    ----------
    outlier_scores_
        Per training image; a higher score is more outlying.
    outlier_mask_
        Per training image, whether it is flagged.
    weights_
        Per training image, 1 if it counts, 1e-4 if it is flagged or a spare copy, 0 if rejected.
    offset_
        Minus the cut. `predict` gives -1 where `score_samples` is below it. You may move it.
    bit_depth_
        The depth that 16-bit files were read at, and later ones will be; or None.
    evidence_
        "scan" if the scan was used, or else "model".
    codes_
        The latent codes of the training images.
    image_shape_
        The training images' (H, W, C).
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        model: str = "gen_rkm",
        sigma: float = fitting.SIGMA,
        contamination: float | str = "auto",
        evidence: str = "auto",
        backbone: str | PathLike[str] | None = None,
        bit_depth: int | None = None,
        epochs: int | None = None,
        learning_rate: float = fitting.LEARNING_RATE,
        batch_size: int | None = None,
        detail: bool = False,
        detail_steps: int = STEPS,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        device: str = "auto",
        precision: str = "auto",
        warm_start: bool = False,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.model = model
        self.sigma = sigma
        self.contamination = contamination
        self.evidence = evidence
        self.backbone = backbone
        self.bit_depth = bit_depth
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.detail = detail
        self.detail_steps = detail_steps
        self.encoder = encoder
        self.decoder = decoder
        self.device = device
        self.precision = precision
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        images: ArrayLike,
        y: object = None,
        *,
        originals: Any = None,
        decisions: Sequence[str | None] | None = None,
        resume_file: Path | None = None,
    ) -> Self:
        """Train on the images and flag the bad ones. `y` is ignored.

        If the images were resized, give the scan their `originals`, here and when you judge others:
        the files' paths, whose folders are then classes, or an array.

        `decisions` has "keep", "reject" or "" for each image. A kept image has full weight. A
        rejected one takes no part in the fit, and is scored afterwards as a new image would be.

        An interrupted fit goes on from `resume_file`. Give each job a path of its own.
        """
        self._check_parameters()
        networks, device = _pair(self.encoder, self.decoder), resolve_device(str(self.device))
        further = self.warm_start and hasattr(self, "_trained")
        given = self._like_training(images) if further else as_tensor(as_images(images))
        components, seed = int(self.n_components), seed_of(self.random_state)
        signs = as_decisions(decisions, len(given))
        rejected = signs < 0
        rows = np.flatnonzero(~rejected)
        data = given
        if rejected.any():
            check_enough_left(rejected, fewest_images(components))
            data = given[rows]
        check_full_range(data.numpy())
        check_trainable(data, components)
        schedule = fitting.schedule_for(
            len(data), components, self.epochs, self.learning_rate, seed, self.batch_size
        )
        names = _names(originals, len(given))
        depth = bit_depth_of(self) or (self.bit_depth_ if further else None)
        with (
            showing(bool(self.verbose)),
            preferring(self.precision),
            torch.enable_grad(),
            explaining_memory(f"Use fewer images or a smaller {parameter('size')}."),
        ):
            pictures = None
            if originals is not None and wants_scan(self.evidence, data.shape):
                pictures = (as_image_set if depth else announced)(originals, depth)
                check_originals(pictures, len(given))
                depth = pictures.bit_depth
            scan, found = scan_for(
                self.evidence, data.numpy(), _take(pictures, rows), self.backbone, device
            )
            scores, keepers = found or (None, among_images(data.numpy(), device))
            standing = WeightOverrides.of(keepers, signs[rows], fewest_images(components))
            criteria = Criteria(
                contamination=remaining_contamination(contamination_of(self), rejected),
                scan_scores=scores,
                names=[names[row] for row in rows],
                standing=standing,
            )
            if not further:
                model = fitting.new_model(
                    data, components, networks, seed, self.model, float(self.sigma)
                )
                trained = fitting.fit_new(model.to(device), data, criteria, schedule, resume_file)
            else:
                self._check_same_model()
                # On a copy, so that a failed or interrupted fit loses nothing.
                start = replace(self._trained, model=deepcopy(self._model()))
                trained = fitting.fit_further(start, self._detector, data, criteria, schedule)
            if self.detail:
                earlier = self._trained.detail if further else None
                own = None if further or not resume_file else Path(f"{resume_file}.detail")
                trained = with_detail(trained, data, int(self.detail_steps), seed, own, earlier)
                if own and distributed.rank() == 0:
                    own.unlink(missing_ok=True)
            trained = replace(trained, scan=scan)
            if rejected.any():
                trained = self._score_rejected(trained, given, pictures, rejected)
        return self._adopt(trained, has_channel_axis(images), depth)

    def fit_predict(self, images: ArrayLike, y: object = None, **fit_params: Any) -> np.ndarray:
        """-1 for a flagged training image and 1 for any other. It takes what `fit` takes."""
        return np.where(self.fit(images, y, **fit_params).outlier_mask_, -1, 1)

    def score_samples(self, images: ArrayLike, *, originals: Any = None) -> np.ndarray:
        """Minus the outlier score: higher is more normal."""
        model, data = self._model(), self._like_training(images)
        with showing(bool(self.verbose)):
            found = self._scanned(data, originals)
            return -self._detector.score(model, data, found.scores() if found else None)

    def predict(self, images: ArrayLike, *, originals: Any = None) -> np.ndarray:
        """-1 for an outlier and 1 for any other image."""
        return np.where(self.score_samples(images, originals=originals) < self.offset_, -1, 1)

    def explain(self, images: ArrayLike, *, originals: Any = None) -> list[str]:
        """For each image, in plain words, how it differs most from the ordinary ones."""
        model, data, detector = self._model(), self._like_training(images), self._detector
        with showing(bool(self.verbose)):
            reasons = detector.reasons(model, data)
            if not (found := self._scanned(data, originals)):
                return reasons
            own = detector.score(model, data)
        # The scan's words are the plainer, so they stand wherever it would flag the image too.
        weight = detector.scan_weight or 1.0
        decisive = weight * found.scores() > np.minimum(own, -self.offset_)
        return np.where(decisive, found.reasons(-self.offset_ / weight), reasons).tolist()

    def transform(self, images: ArrayLike) -> np.ndarray:
        """Latent codes, (N, n_components)."""
        with showing(bool(self.verbose)):
            return inference.encode(self._model(), self._like_training(images)).numpy()

    def inverse_transform(self, codes: ArrayLike) -> np.ndarray:
        """The images of latent codes, as the decoder draws them: without added detail."""
        model = self._model()
        rows = as_codes(codes, model.architecture.n_components)
        with showing(bool(self.verbose)):
            return _laid_out(inference.decode(model, torch.from_numpy(rows)), self._channel_axis)

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> np.ndarray:
        """New images like the training images that count."""
        check_is_fitted(self)
        require(is_count(n_samples), "n_samples", n_samples, COUNT)
        rng = np.random.default_rng(seed_of(random_state))
        return self._draw(self._sampler.sample(n_samples, rng), noise_seeds(n_samples, rng))

    def draw(self, codes: ArrayLike, random_state: Seed = 0) -> np.ndarray:
        """The images of latent codes, with detail if the model has it.

        All get the same noise, so along a path of codes only the code moves.
        """
        return self._draw(codes, seed_of(random_state))

    def denoise(self, images: ArrayLike) -> np.ndarray:
        """For each image, the clean image that most probably lies behind it."""
        model, data = self._model(), self._like_training(images)
        with showing(bool(self.verbose)):
            denoised = latent_search(model, self._trained.retained_codes, data)
        return _laid_out(denoised, has_channel_axis(images))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one safetensors file. Unlike a pickle, it will open in later releases."""
        check_is_fitted(self)
        names = [*SAVED_PARAMETERS, "evidence"] if self._scan else SAVED_PARAMETERS
        plain = plain_parameters(self, names)
        if self._trained.detail:
            plain |= {"detail": True} | plain_parameters(self, ["detail_steps"])
        extras: dict[str, Any] = {"channel_axis": self._channel_axis, "bit_depth": self.bit_depth_}
        if (offset := float(self.offset_)) != -self._detector.cut:
            extras["offset"] = offset
        self._trained.save(Path(path), parameters=plain, **extras)

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
    ) -> Self:
        """Open a saved model. One with your own networks needs modules with the same layers."""
        trained, extras = load_trained(Path(path), _pair(encoder, decoder))
        if trained.detector is None:
            raise RKMError(f"{path} is a baseline, with no detector. Use the robust model's file.")
        trained, extras = upgraded(trained, extras)
        shape, parameters = trained.model.architecture, extras.get("parameters", {})
        estimator = cls(shape.n_components, encoder=encoder, decoder=decoder, **parameters)
        estimator._adopt(trained, extras.get("channel_axis", True), extras["bit_depth"])
        # A file names its evidence only if the scan was used, which the default may now ask for.
        if not trained.scan and wants_scan(estimator.evidence, estimator.image_shape_):
            estimator.evidence = "model"
        estimator.offset_ = extras.get("offset", estimator.offset_)
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_trained"):
            self._trained.model.cpu()  # so that the pickle opens without a GPU
        return super().__getstate__()

    def _adopt(self, trained: Trained, channel_axis: bool, bit_depth: int | None) -> Self:
        assert trained.detector is not None
        assert trained.scores is not None
        self._trained, self._channel_axis = trained, channel_axis
        self.bit_depth_ = bit_depth
        self._detector = Detector.from_tensors(trained.detector)
        self._scan = ScanEvidence.from_tensors(trained.scan) if trained.scan else None
        self.evidence_ = "scan" if self._scan else "model"
        self.__dict__.pop("_sampler", None)
        self.outlier_scores_ = trained.scores.numpy().copy()
        self.outlier_mask_ = self.outlier_scores_ > self._detector.cut
        self.weights_ = trained.weights.numpy().copy()
        self.offset_ = -self._detector.cut
        self.codes_ = trained.codes.numpy().copy()
        shape = trained.model.architecture
        self.image_shape_ = shape.height, shape.width, shape.colours
        return self

    @cached_property
    def _sampler(self) -> Mixture:
        return fit_sampler(self._trained.retained_codes.numpy())

    def _model(self) -> Model:
        check_is_fitted(self)
        return self._trained.model.to(resolve_device(str(self.device)))

    def _draw(self, codes: ArrayLike, seeds: np.ndarray | int) -> np.ndarray:
        rows = torch.from_numpy(as_codes(codes, self._model().architecture.n_components))
        with showing(bool(self.verbose)):
            return _laid_out(draw(self._trained, rows, seeds), self._channel_axis)

    def _score_rejected(
        self, trained: Trained, images: Tensor, originals: ImageSet | None, rejected: np.ndarray
    ) -> Trained:
        scan_scores = None
        if trained.scan:
            rows = np.flatnonzero(rejected)
            findings = ScanEvidence.from_tensors(trained.scan).findings(
                images[rows].numpy(), _take(originals, rows), self.backbone, trained.model.device
            )
            scan_scores = findings.scores()
        return with_rejected(trained, images, rejected, scan_scores)

    def _scanned(self, data: Tensor, originals: Any) -> ScanResult | None:
        if not self._scan:
            return None
        device = resolve_device(str(self.device))
        if originals is not None and self._scan.of_originals:
            originals = as_image_set(originals, bit_depth_of(self) or self.bit_depth_)
        with preferring(self.precision):
            return self._scan.findings(data.numpy(), originals, self.backbone, device)

    def _like_training(self, images: ArrayLike) -> Tensor:
        return as_tensor(like_fitted(images, self.image_shape_))

    def _check_parameters(self) -> None:
        check_shared_parameters(self)
        require(self.model in VARIANTS, "model", self.model, f"one of {', '.join(VARIANTS)}")
        require(
            self.evidence in EVIDENCE, "evidence", self.evidence, f"one of {', '.join(EVIDENCE)}"
        )
        require(isinstance(self.detail, bool | np.bool_), "detail", self.detail, "True or False")
        require(is_count(self.detail_steps), "detail_steps", self.detail_steps, COUNT)
        sigma, size = self.sigma, self.batch_size
        require(isinstance(sigma, Real) and 0 < sigma < np.inf, "sigma", sigma, "above 0")
        spans = size is None or (is_count(size) and size > self.n_components)
        expected = f"None or a whole number above {parameter('n_components')}"
        require(spans, "batch_size", size, expected)

    def _check_same_model(self) -> None:
        fitted = self._trained.model
        if self.n_components != fitted.architecture.n_components:
            raise RKMError("n_components cannot change in a warm start. Set warm_start=False.")
        kind, options = resolve_variant(self.model, self.sigma)
        changed = (options.get(key, 0) != fitted.options.get(key, 0) for key in ("sigma", "split"))
        if kind != fitted.kind or any(changed):
            raise RKMError("model and sigma cannot change in a warm start. Set warm_start=False.")


def _pair(encoder: object, decoder: object) -> tuple[nn.Module, nn.Module] | None:
    if isinstance(encoder, nn.Module) and isinstance(decoder, nn.Module):
        return encoder, decoder
    if encoder is None and decoder is None:
        return None
    raise RKMError("Pass both an encoder and a decoder, as torch modules, or neither.")


def _names(originals: Any, count: int) -> list[object]:
    """The files' paths if they were given, and otherwise the rows of the caller's array."""
    listed = isinstance(originals, list | tuple) and len(originals) == count
    if listed and isinstance(originals[0], str | PathLike):
        return list(originals)
    return [f"row {row}" for row in range(count)]


def _take(pictures: ImageSet | None, rows: np.ndarray) -> ImageSet | None:
    if pictures is None or len(rows) == len(pictures):
        return pictures
    return pictures.take(rows)


def _laid_out(images: Tensor, channel_axis: bool) -> np.ndarray:
    return images.numpy() if channel_axis else images.numpy()[..., 0]
