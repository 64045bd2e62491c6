"""Robust Gen-RKM as a scikit-learn estimator."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from rkm.genrkm import doubts, fitting, generation
from rkm.genrkm.classes import Classes
from rkm.genrkm.detail.plan import MAX_MINUTES, MAX_WIDTH, Budget
from rkm.genrkm.detail.progress_sheet import check_replaceable
from rkm.genrkm.detail.training import DetailJob, with_detail
from rkm.genrkm.latent import VARIATION, Generator
from rkm.genrkm.models import inference
from rkm.genrkm.models.base import Model, fewest_images
from rkm.genrkm.models.building import VARIANTS, resolve_variant
from rkm.genrkm.outliers.base import Inputs, Weighting
from rkm.genrkm.outliers.detectors import Detectors
from rkm.genrkm.outliers.fitting import Criteria
from rkm.genrkm.outliers.overrides import check_enough_left
from rkm.genrkm.outliers.scan_detector import EVIDENCE, scan_training_images
from rkm.genrkm.outliers.schemes import scheme_class
from rkm.genrkm.reading import ModelImages, read_for_model
from rkm.genrkm.report import Training, html_report
from rkm.genrkm.scored import OutlierTable, ScoredImages, outlier_table
from rkm.genrkm.trained import Networks, Trained, check_trainable, load_trained
from rkm.io.arrays import MIN_SIDE, at_rows, check_full_range, wants_scan
from rkm.io.decisions import check_decisions_file, decisions_for
from rkm.io.pages import Report
from rkm.legacy.models import upgraded
from rkm.nn.convolutional import MAX_SIDE
from rkm.numerics.robust import threshold_at_rate
from rkm.scan.duplicates.search import among_images
from rkm.training import job
from rkm.utils import parameters as valid
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError, can_set, parameter, setting
from rkm.utils.memory import explaining_memory
from rkm.utils.parameters import Seed, seed_of
from rkm.utils.precision import preferring
from rkm.utils.progress import say, showing

FilePath = str | PathLike[str]
SAVED_PARAMETERS = (
    *("model", "sigma", "contamination", "epochs", "learning_rate", "batch_size"),
    *("warm_start", "random_state", "size"),
)
DETAIL_PARAMETERS = ("minutes", "detail_width", "detail_batch_size", "detail_steps", "mirror")


class RobustGenRKM(OutlierMixin, TransformerMixin, BaseEstimator):
    """Finds the bad images in a set, and learns a generator and a denoiser from the others.

    `images` may be a folder, .npy or .npz; a list of paths or of Pillow images; a torch or Hugging
    Face data set; or an array or tensor, (N, H, W) or (N, H, W, C), of uint8 or floats in [0, 1].
    Results have one entry for each image, in the order given; a folder's files are sorted by path.
    An unreadable image is flagged, with an infinite score, and its code and pixels are NaN.
    Images come back at the model's size as float32 in [0, 1], with the channels last.

    Parameters
    ----------
    n_components
        The number of latent dimensions, up to 228. More keep more detail.
    size
        The longer side, from 8 to 256, that the images are stretched to. None is their median
        size, up to 64, but an array in memory then keeps its own size, up to 256.
    model
        "gen_rkm", or the Stiefel RKM with its deterministic, noisy or split loss: "stiefel",
        "stiefel_noisy" or "stiefel_split".
    sigma
        The standard deviation of the noise that the last two add to the codes in training.
    contamination
        The share of bad images, from 0 to 0.5, if you know it. Rejected images count towards it.
        "auto" finds its own threshold.
    evidence
        "model" finds the bad images by the generator and the pixels. "scan" uses `rkm.Scanner`,
        which photographs need, and which downloads a network once. "auto" uses it for images in
        colour or over 32 pixels. Without the network, `fit` stops before training.
    scheme
        How images are scored and weighted: "profile", "paper", the name of a plug-in, or your own
        subclass of `rkm.extend.Weighting`.
    scheme_params
        The keyword arguments of that scheme.
    backbone
        The scan's network, as for `rkm.Scanner`.
    bit_depth
        How many bits the 16-bit files use, if they do not say. None finds it from the set.
    epochs
        Passes over the images, in all. None is 30·√(3000/N): 164 for 100 images, 7 for 60,000.
    learning_rate
        Adam's learning rate.
    batch_size
        Images per step. None is 50, or twice `n_components` if that is more.
    detail
        Whether to train a second network, which draws sharp samples from richer codes.
    minutes
        How long that network trains, which implies `detail`. The device is timed, and the three
        parameters below are chosen for it. None is a fixed amount of work: at most about ten
        minutes on two cores, and less for a small set.
    detail_width, detail_batch_size, detail_steps
        The channels of that network's first level, its images per step, and its steps.
    mirror
        Whether that network also learns the images mirrored. None does so if the set looks the
        same in a mirror, as photos of things do and digits do not.
    allow_copies
        Whether it may hand out an image that reproduces a training image. This is not saved.
    encoder, decoder
        Your own torch modules, from float (N, C, H, W) to (N, d) and back to images in [0, 1].
        Copies of them are trained.
    device
        "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda", "cuda:<index>" or "mps".
    precision
        That of the networks: "float32", "bfloat16", or "auto" for bfloat16 where it is quicker.
    warm_start
        Whether a further `fit` goes on from the fitted model, on the same or other images, for
        `epochs` more, and for the detail network's `minutes` or `detail_steps` more.
    verbose
        Whether to show progress bars, and which decisions are used.
    random_state
        The seed of `fit`. None gives another model each time.

    Attributes
    ----------
    outlier_scores_, outlier_mask_
        Each training image's score, which is higher for an outlier, and whether it is flagged.
    weights_
        Each one's weight: 1 if it counts, 1e-4 if it is flagged or a spare copy, and 0 if it is
        rejected or unreadable.
    codes_
        Each one's latent code.
    offset_
        Minus the threshold. `predict` gives -1 where `score_samples` is below it. You may move it.
    image_shape_
        The model's (H, W, C).
    bit_depth_
        The depth that 16-bit files were read at, and later ones will be; or None.
    evidence_, detectors_
        "scan" if the scan was used, or else "model"; and the list of those two that score images.
        On photographs the scan alone does.
    labels_
        The classes that `sample` can draw from.
    loss_history_
        The mean of each term of the loss in each epoch, as a dict of lists. "detail" has the
        detail network's loss, for epochs of up to 100 steps.
    detail_plan_
        The three `detail_` parameters as they were chosen, which repeat the run; or None.
    copies_
        How near the detail network's "samples" come to the training images before any is drawn
        again, and how near "held_out" images do; or None. Each has the median `ratio` of the
        distances to the nearest and the tenth nearest, and the shares that are copies
        `by_pixels` and `by_scan`.
    names_, unreadable_
        Each training image's path or row number, and the cause for each unreadable one by name.
        These and the attributes below are set by `fit`, and are not saved.
    decisions_
        "keep", "reject" or "" for each training image.
    description_
        How the images were read, such as "200 images as 8×8 grey (none resized)".
    detail_kept_
        The share of the images' detail that the generator redraws. Under 0.4, it draws blurs.
    """

    _constraints: ClassVar = {
        "n_components": valid.COUNT,
        "size": valid.optional(valid.integer(MIN_SIDE, MAX_SIDE)),
        "model": valid.one_of(*VARIANTS),
        "sigma": valid.POSITIVE,
        "contamination": valid.CONTAMINATION,
        "evidence": valid.one_of(*EVIDENCE),
        "scheme_params": valid.optional(valid.instance_of(Mapping, "a dict")),
        "bit_depth": valid.BIT_DEPTH,
        "epochs": valid.optional(valid.COUNT),
        "learning_rate": valid.LEARNING_RATE,
        "batch_size": valid.optional(valid.COUNT),
        "detail": valid.BOOLEAN,
        "minutes": valid.optional(valid.between(0.01, MAX_MINUTES)),
        "detail_width": valid.optional(valid.integer(4, MAX_WIDTH)),
        "detail_batch_size": valid.optional(valid.COUNT),
        "detail_steps": valid.optional(valid.COUNT),
        "mirror": valid.optional(valid.BOOLEAN),
        "random_state": valid.RANDOM_STATE,
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        size: int | None = None,
        model: str = "gen_rkm",
        sigma: float = fitting.SIGMA,
        contamination: float | str = "auto",
        evidence: str = "auto",
        scheme: str | type[Weighting] = "profile",
        scheme_params: Mapping[str, Any] | None = None,
        backbone: FilePath | None = None,
        bit_depth: int | None = None,
        epochs: int | None = None,
        learning_rate: float = fitting.LEARNING_RATE,
        batch_size: int | None = None,
        detail: bool = False,
        minutes: float | None = None,
        detail_width: int | None = None,
        detail_batch_size: int | None = None,
        detail_steps: int | None = None,
        mirror: bool | None = None,
        allow_copies: bool = False,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        device: str = "auto",
        precision: str = "auto",
        warm_start: bool = False,
        verbose: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.size = size
        self.model = model
        self.sigma = sigma
        self.contamination = contamination
        self.evidence = evidence
        self.scheme = scheme
        self.scheme_params = scheme_params
        self.backbone = backbone
        self.bit_depth = bit_depth
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.detail = detail
        self.minutes = minutes
        self.detail_width = detail_width
        self.detail_batch_size = detail_batch_size
        self.detail_steps = detail_steps
        self.mirror = mirror
        self.allow_copies = allow_copies
        self.encoder = encoder
        self.decoder = decoder
        self.device = device
        self.precision = precision
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        images: Any,
        y: Any = None,
        *,
        originals: Any = None,
        decisions: FilePath | Sequence[str | None] | None = None,
        resume_file: FilePath | None = None,
        samples_file: FilePath | None = None,
    ) -> Self:
        """Train on the images and flag the bad ones.

        `y` has each image's class, by default its folder. It changes no training, and only lets
        `sample` draw from one class.

        `decisions` is a table that `rkm review` wrote, or has "keep", "reject" or "" for each
        image. None finds the reviews of these files, and `[]` uses none. A kept image has full
        weight. A rejected one takes no part, and is scored afterwards as a new image would be.

        If you have resized the images yourself, `originals` gives the scan the unresized ones,
        here and in the methods that score.

        An interrupted fit goes on from `resume_file`. Give each job a path of its own. While the
        detail network trains, its samples so far are written to `samples_file`, as a PNG.
        """
        previous = self._trained if self.warm_start and hasattr(self, "_trained") else None
        self._check_parameters(previous)
        if isinstance(decisions, str | PathLike):
            job.run_once(lambda: check_decisions_file(Path(decisions)))
        detail_job = self._detail_job(resume_file, samples_file)
        shape = self.image_shape_ if previous else None
        depth = valid.bit_depth_of(self) or (self.bit_depth_ if previous else None)
        remedy = f"Use fewer images or a smaller {parameter('size')}."
        with (
            self._running(),
            torch.enable_grad(),
            explaining_memory(remedy),
            doubts.collecting() as warned,
        ):
            given = read_for_model(images, originals, self.size, shape, depth)
            labels = given.labels(y)
            decided = job.run_once(lambda: decisions_for(given.image_set, decisions))
            if decided.describe():
                say(decided.describe())
            words, rejected = np.array(decided.words)[given.rows], decided.rejected[given.rows]
            if rejected.any():
                check_enough_left(rejected, fewest_images(self.n_components))
            trained = self._train(
                given.take(np.flatnonzero(~rejected)),
                words[~rejected],
                fitting.remaining_contamination(valid.contamination_of(self), rejected),
                previous,
                Path(resume_file) if resume_file else None,
                detail_job,
            )
            if rejected.any():
                detectors = self._detectors_of(trained)
                left_out = self._inputs(given.take(np.flatnonzero(rejected)), trained.model)
                trained = fitting.with_rejected(trained, detectors, left_out, rejected)
            trained = replace(trained, classes=Classes.of(labels[trained.retained.numpy()]))
            counted = trained.weights == 1
            kept = generation.detail_kept(trained.model, given.pixels, trained.codes, counted)
        depth = (given.originals or given.image_set).bit_depth or depth
        self._adopt(trained, given.has_channel_axis, depth, sorted(given.image_set.unreadable))
        self.names_, self.unreadable_ = list(given.image_set.names), given.unreadable()
        self.decisions_, self.description_ = decided.words, given.description
        self.detail_kept_, self._training = kept, Training(warned, kept)
        return self

    def fit_predict(self, images: Any, y: object = None, **fit_params: Any) -> np.ndarray:
        """Call `fit`, and return -1 for each flagged image and 1 for any other."""
        return np.where(self.fit(images, y, **fit_params).outlier_mask_, -1, 1)

    def score_samples(self, images: Any, *, originals: Any = None) -> np.ndarray:
        """Return minus each image's outlier score, so that higher is more normal."""
        with self._running():
            given = self._read(images, originals)
            return -given.per_image(self._scored(given).scores, np.inf)

    def predict(self, images: Any, *, originals: Any = None) -> np.ndarray:
        """Return -1 for each outlier and 1 for any other image."""
        return np.where(self.score_samples(images, originals=originals) < self.offset_, -1, 1)

    def explain(self, images: Any, *, originals: Any = None) -> list[str]:
        """Say for each image, in plain words, how it differs most from the ordinary ones."""
        with self._running():
            given = self._read(images, originals)
            return given.per_image_reasons(self._explain(given, -self.offset_))

    def outliers(
        self,
        images: Any,
        *,
        cut: float | None = None,
        contamination: float | None = None,
        originals: Any = None,
    ) -> OutlierTable:
        """Return the columns of `rkm outliers` as a dict of lists. Its `save` writes the table.

        For this call alone, `cut` sets the threshold, or `contamination` flags that share.
        """
        _check_threshold(cut, contamination)
        with self._running():
            return outlier_table(self._scored(self._read(images, originals), cut, contamination))

    def report(
        self,
        images: Any,
        *,
        cut: float | None = None,
        contamination: float | None = None,
        originals: Any = None,
    ) -> Report:
        """Return the page of `rkm report`, whose `save` writes it. See `outliers` for the rest."""
        _check_threshold(cut, contamination)
        with self._running():
            scored = self._scored(self._read(images, originals), cut, contamination)
            return html_report(scored, self, self._generating(), self._training)

    def transform(self, images: Any) -> np.ndarray:
        """Return the latent codes, of shape (N, n_components)."""
        with self._running():
            given = self._read(images)
            return given.per_image(inference.encode(self._model(), given.pixels).numpy(), np.nan)

    def inverse_transform(self, codes: ArrayLike) -> np.ndarray:
        """Return the images of latent codes as the decoder draws them, without added detail."""
        with self._running():
            decoded = inference.decode(self._model(), self._as_codes(codes))
        return _laid_out(decoded, self._channel_axis)

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, *, label: object = None
    ) -> np.ndarray:
        """Return new images like the training images that count, or like those of one class."""
        generator = self._generating()
        valid.COUNT.check("n_samples", n_samples)
        rng = np.random.default_rng(seed_of(random_state))
        with self._running():
            return _laid_out(generator.sample(n_samples, rng, label), self._channel_axis)

    def draw(self, codes: ArrayLike, random_state: Seed = 0) -> np.ndarray:
        """Return the images of latent codes, with detail if the model has it.

        All get the same noise, so along a path of codes only the code moves.
        """
        generator = self._generating()
        with self._running():
            given = generator.from_model_codes(self._as_codes(codes))
            return _laid_out(generator.draw(given, seed_of(random_state)), self._channel_axis)

    def interpolate(
        self, images: Any, n_samples: int = 10, random_state: Seed = 0, *, originals: Any = None
    ) -> np.ndarray:
        """Return images along the line from the code of one of two images to that of the other.

        The ends are drawn from their codes too, so they only resemble the given images.
        """
        generator = self._generating()
        valid.integer(2).check("n_samples", n_samples)
        with self._running():
            ends = self._encoded(images, originals)
            if len(ends) != 2:
                raise RKMError(f"Give two images to interpolate between, and not {len(ends):,}.")
            path = np.linspace(ends[0], ends[1], n_samples)
            return _laid_out(generator.draw(path, seed_of(random_state)), self._channel_axis)

    def walk(self, axis: int = 0, n_samples: int = 10, random_state: Seed = 0) -> np.ndarray:
        """Return a typical image, moved along a latent axis from one end of the set to the other.

        The axes are numbered from 0, and the set varies most along the first.
        """
        generator = self._generating()
        valid.integer(0, generator.codes.shape[1] - 1).check("axis", axis)
        valid.integer(2).check("n_samples", n_samples)
        with self._running():
            drawn = generator.walk(axis, n_samples, seed_of(random_state))
        return _laid_out(drawn, self._channel_axis)

    def variations(
        self,
        images: Any,
        n_samples: int = 1,
        random_state: Seed = None,
        *,
        strength: float = VARIATION,
        originals: Any = None,
    ) -> np.ndarray:
        """Return `n_samples` images that resemble the first of `images`, then the next, and so on.

        An image's code is moved at random, by `strength` times the spread of the set's own codes.
        """
        generator = self._generating()
        valid.COUNT.check("n_samples", n_samples)
        valid.between(0, 1).check("strength", strength)
        rng = np.random.default_rng(seed_of(random_state))
        with self._running():
            drawn = generator.vary(self._encoded(images, originals), n_samples, strength, rng)
        return _laid_out(drawn, self._channel_axis)

    def denoise(self, images: Any) -> np.ndarray:
        """Return the clean image that most probably lies behind each one, at the model's size."""
        with self._running():
            given = self._read(images)
            codes = self._trained.retained_codes
            denoised = generation.latent_search(self._model(), codes, given.pixels)
        return given.per_image(_laid_out(denoised, given.has_channel_axis), np.nan)

    def save(self, path: FilePath) -> None:
        """Write one safetensors file. Unlike a pickle, it will open in later releases."""
        check_is_fitted(self)
        saved = valid.plain_parameters(self, SAVED_PARAMETERS)
        if self._detectors.scan:
            saved["evidence"] = self.evidence
        if self._trained.detail:
            saved |= {"detail": True} | valid.plain_parameters(self, DETAIL_PARAMETERS)
        if isinstance(self.scheme, str) and self.scheme != "profile":
            saved["scheme"] = self.scheme
        if isinstance(self.scheme, str) and self.scheme_params:
            saved["scheme_params"] = _storable(self.scheme_params)
        extras: dict[str, Any] = {"channel_axis": self._channel_axis, "bit_depth": self.bit_depth_}
        if self.offset_ != -self._detectors.threshold:
            extras["offset"] = float(self.offset_)
        if self._unreadable_rows:
            extras["unreadable_rows"] = self._unreadable_rows
        extras |= {"doubts": self._training.doubts, "detail_kept": self._training.detail_kept}
        self._trained.save(Path(path), parameters=saved, **extras)

    @classmethod
    def load(
        cls,
        path: FilePath,
        *,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        scheme: type[Weighting] | None = None,
    ) -> Self:
        """Open a saved model.

        A file holds no code. If you gave the model your own networks, pass modules with the same
        layers. If you gave it a class as its `scheme`, pass that class.
        """
        trained, extras = load_trained(Path(path), _pair(encoder, decoder))
        if trained.detector is None:
            raise RKMError(f"{path} is a baseline, with no detector. Use the robust model's file.")
        trained, extras = upgraded(trained, extras)
        saved = {"random_state": None} | extras.get("parameters", {})
        if scheme:
            saved["scheme"] = scheme
        n_components = trained.model.architecture.n_components
        estimator = cls(n_components, encoder=encoder, decoder=decoder, **saved)
        channel_axis, unreadable = extras.get("channel_axis", True), extras.get("unreadable_rows")
        estimator._adopt(trained, channel_axis, extras["bit_depth"], unreadable or [])
        estimator._training = Training(extras["doubts"], extras["detail_kept"], Path(path))
        # A file names its evidence only if the scan was used, which the default may now ask for.
        if not trained.scan and wants_scan(estimator.evidence, estimator.image_shape_):
            estimator.evidence = "model"
        estimator.offset_ = extras.get("offset", estimator.offset_)
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_trained"):
            self._trained.model.cpu()  # The pickle then opens without a GPU.
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_generator"}

    def _check_parameters(self, previous: Trained | None) -> None:
        valid.check_parameters(self)
        _pair(self.encoder, self.decoder)
        resolve_device(str(self.device))
        scheme_class(self.scheme)
        if self.batch_size is not None and self.batch_size <= self.n_components:
            raise RKMError(
                f"{setting('batch_size', self.batch_size)} is not valid, since a batch must span "
                f"the {self.n_components} components. Raise it to {self.n_components + 1} or more, "
                f"or lower {parameter('n_components')}."
            )
        if self.minutes and self.detail_steps:
            raise RKMError(
                f"{parameter('minutes')} and {parameter('detail_steps')} both say how long to "
                "train. Give one of them."
            )
        if not previous:
            return
        plan = self.detail_plan_
        if previous.detail and not plan and (self.detail or self.minutes):
            remedy = "set warm_start=False" if can_set("warm_start") else "leave out --continue"
            raise RKMError(
                "This model's detail network is of an earlier design, which still draws but cannot "
                f"be trained further. To train a new model, {remedy}."
            )
        fitted = previous.model
        kind, options = resolve_variant(self.model, self.sigma)
        same_loss = all(options.get(x, 0) == fitted.options.get(x, 0) for x in ("sigma", "split"))
        unchanged = {
            "n_components": self.n_components == fitted.architecture.n_components,
            "size": self.size in (None, max(self.image_shape_[:2])),
            "model and sigma": kind == fitted.kind and same_loss,
            "detail_width": not plan or self.detail_width in (None, plan["detail_width"]),
        }
        for name, is_unchanged in unchanged.items():
            if not is_unchanged:
                remedy = "Set warm_start=False" if can_set("warm_start") else "Leave it out"
                raise RKMError(f"{parameter(name)} cannot change in a warm start. {remedy}.")

    def _detail_job(
        self, resume_file: FilePath | None, samples_file: FilePath | None
    ) -> DetailJob | None:
        if not (self.detail or self.minutes):
            return None
        if samples_file:
            job.run_once(lambda: check_replaceable(Path(samples_file)))
        sizes = self.detail_width, self.detail_batch_size, self.detail_steps
        return DetailJob(
            budget=Budget(self.minutes, *(size and int(size) for size in sizes)),
            mirror=self.mirror,
            resume_file=Path(f"{resume_file}.detail") if resume_file else None,
            sheet_file=Path(samples_file) if samples_file else None,
        )

    def _train(
        self,
        images: ModelImages,
        decisions: np.ndarray,
        contamination: float | None,
        previous: Trained | None,
        resume_file: Path | None,
        detail_job: DetailJob | None,
    ) -> Trained:
        """Scan and train on images of which none is rejected, afresh or from `previous`."""
        pixels, n_components = images.pixels, int(self.n_components)
        device, seed = resolve_device(str(self.device)), seed_of(self.random_state)
        check_full_range(pixels.numpy())
        check_trainable(pixels, n_components)
        scan = None
        if wants_scan(self.evidence, pixels.shape) and scheme_class(self.scheme).takes_scan:
            scan = scan_training_images(pixels.numpy(), images.originals, self.backbone, device)
        representatives = scan.representatives if scan else among_images(pixels.numpy(), device)
        criteria = Criteria(
            scheme=self.scheme,
            scheme_params=self.scheme_params,
            contamination=contamination,
            scan=scan,
            names=images.names_for_messages(),
            overrides=fitting.overrides_for(representatives, decisions, n_components),
        )
        schedule = fitting.schedule_for(
            len(pixels), n_components, self.epochs, self.learning_rate, seed, self.batch_size
        )
        if previous:
            # A copy is trained, so that a failed or interrupted fit loses nothing.
            start = replace(previous, model=deepcopy(self._model()))
            trained = fitting.fit_further(start, self._detectors, pixels, criteria, schedule)
        else:
            networks, sigma = _pair(self.encoder, self.decoder), float(self.sigma)
            model = fitting.new_model(pixels, n_components, networks, seed, self.model, sigma)
            trained = fitting.fit_new(model.to(device), pixels, criteria, schedule, resume_file)
        if not detail_job:
            return trained
        embeddings = scan.embeddings if scan else None
        trained = with_detail(trained, pixels, embeddings, seed, detail_job, previous)
        finished = detail_job.resume_file
        if finished:
            job.run_once(lambda: finished.unlink(missing_ok=True))
        return trained

    def _adopt(
        self, trained: Trained, channel_axis: bool, bit_depth: int | None, unreadable: list[int]
    ) -> None:
        """Set the fitted attributes. `trained` has no entries for the `unreadable` rows."""
        assert trained.scores is not None
        self._trained, self._detectors = trained, self._detectors_of(trained)
        self._channel_axis, self._unreadable_rows = channel_axis, unreadable
        self.__dict__.pop("_generator", None)
        count = len(trained.codes) + len(unreadable)
        rows = np.delete(np.arange(count), unreadable)
        self.outlier_scores_ = at_rows(trained.scores.numpy().copy(), rows, count, np.inf)
        self.weights_ = at_rows(trained.weights.numpy().copy(), rows, count, 0)
        self.codes_ = at_rows(trained.codes.numpy().copy(), rows, count, np.nan)
        self.outlier_mask_ = self.outlier_scores_ > self._detectors.threshold
        self.offset_ = -self._detectors.threshold
        self.detectors_ = [name for name in ("scan", "model") if getattr(self._detectors, name)]
        self.evidence_ = self.detectors_[0]
        self.bit_depth_ = bit_depth
        architecture = trained.model.architecture
        self.image_shape_ = architecture.height, architecture.width, architecture.colours
        self.labels_ = trained.classes.names if trained.classes else []
        terms = dict.fromkeys(term for epoch in trained.history for term in epoch)
        self.loss_history_ = {
            term: [epoch.get(term, np.nan) for epoch in trained.history] for term in terms
        }
        self.detail_plan_ = self.copies_ = None
        detail = self._generator.detail
        if detail:
            self.loss_history_["detail"] = detail.losses
            self.detail_plan_, self.copies_ = detail.plan.as_parameters(), detail.copies

    def _detectors_of(self, trained: Trained) -> Detectors:
        assert trained.detector is not None
        own_scheme = None if isinstance(self.scheme, str) else self.scheme
        return Detectors.from_tensors(trained.detector, trained.scan, own_scheme)

    @contextmanager
    def _running(self) -> Iterator[None]:
        with showing(bool(self.verbose)), preferring(self.precision):
            yield

    @cached_property
    def _generator(self) -> Generator:
        return Generator(self._trained)

    def _generating(self) -> Generator:
        """Return the generator, with the device and the rule for copies as they are set now."""
        self._model()
        valid.BOOLEAN.check("allow_copies", self.allow_copies)
        self._generator.allow_copies = self.allow_copies
        return self._generator

    def _encoded(self, images: Any, originals: Any) -> np.ndarray:
        """Return the generator's codes of images, all of which must be readable."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Left out .* unreadable")  # The error says so.
            given = self._read(images, originals)
        for name, cause in given.unreadable().items():
            raise RKMError(f"{name} is unreadable: {cause}. Give another image.")
        return self._generating().encode(self._inputs(given, self._model()))

    def _model(self) -> Model:
        check_is_fitted(self)
        return self._trained.model.to(resolve_device(str(self.device)))

    def _read(self, images: Any, originals: Any = None) -> ModelImages:
        check_is_fitted(self)
        depth = valid.bit_depth_of(self) or self.bit_depth_
        return read_for_model(images, originals, None, self.image_shape_, depth)

    def _inputs(self, images: ModelImages, model: Model) -> Inputs:
        return Inputs(model, images.pixels, images.originals, self.backbone)

    def _scored(
        self, images: ModelImages, cut: float | None = None, contamination: float | None = None
    ) -> ScoredImages:
        scores = self._detectors.score(self._inputs(images, self._model()))
        threshold = -self.offset_ if cut is None else cut
        if contamination is not None:
            threshold = threshold_at_rate(scores, contamination, threshold)
        return ScoredImages(images, scores, threshold, partial(self._explain, threshold=threshold))

    def _explain(self, images: ModelImages, threshold: float) -> list[str]:
        return self._detectors.explain(self._inputs(images, self._model()), threshold)

    def _as_codes(self, codes: ArrayLike) -> Tensor:
        return torch.from_numpy(valid.as_codes(codes, self._model().architecture.n_components))


def _pair(encoder: object, decoder: object) -> Networks | None:
    if isinstance(encoder, nn.Module) and isinstance(decoder, nn.Module):
        return encoder, decoder
    if encoder is None and decoder is None:
        return None
    raise RKMError("Pass both an encoder and a decoder, as torch modules, or neither.")


def _check_threshold(cut: float | None, contamination: float | None) -> None:
    valid.optional(valid.between(-1e9, 1e9)).check("cut", cut)
    valid.optional(valid.between(0, 0.5)).check("contamination", contamination)
    if cut is not None and contamination is not None:
        raise RKMError(
            f"{parameter('cut')} and {parameter('contamination')} both set the threshold. "
            "Give one of them."
        )


def _storable(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the numbers and strings among the values, as types that JSON can hold."""
    scalars = {name: value for name, value in values.items() if np.isscalar(value)}
    return {name: np.asarray(value).item() for name, value in scalars.items()}


def _laid_out(images: Tensor, channel_axis: bool) -> np.ndarray:
    return images.numpy() if channel_axis else images.numpy()[..., 0]
