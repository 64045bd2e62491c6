"""Multi-view Gen-RKM as a scikit-learn estimator."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from rkm.genrkm import fitting
from rkm.genrkm.generation import fit_sampler
from rkm.genrkm.models.inference import in_chunks
from rkm.genrkm.multiview.fitting import Fitted, fit, load_fitted
from rkm.genrkm.multiview.model import MultiView
from rkm.genrkm.multiview.outliers import screen
from rkm.genrkm.multiview.packing import check_trainable, fit_views, pack
from rkm.genrkm.multiview.views import Labels, classes_of
from rkm.genrkm.outliers.scan_detector import EVIDENCE, TrainingScan, scan_training_images
from rkm.io.arrays import MIN_SIDE, wants_scan
from rkm.io.image_set import ImageSet
from rkm.nn.convolutional import MAX_SIDE
from rkm.numerics.mixture import Mixture
from rkm.numerics.robust import hard_weights
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError
from rkm.utils.parameters import (
    CONTAMINATION,
    COUNT,
    LEARNING_RATE,
    RANDOM_STATE,
    Seed,
    as_codes,
    check_parameters,
    contamination_of,
    integer,
    one_of,
    optional,
    plain_parameters,
    seed_of,
)
from rkm.utils.precision import preferring
from rkm.utils.progress import showing

Views = Sequence[Any]
SAVED_PARAMETERS = ("size", "contamination", "epochs", "learning_rate", "random_state")


class MultiViewGenRKM(BaseEstimator):
    """Learns one latent space for paired views, and finds the bad samples among them.

    A sample is bad if its views disagree, or if its image or vector is unlike the others.

    `views` is a list with an entry for each view, and each entry holds the samples in the same
    order. It may be numeric vectors of shape (N, d), labels of shape (N,), or images: a folder,
    paths, an array or tensor, Pillow images, or a torch or Hugging Face data set. A folder's images
    are in the order of their sorted paths. After `fit`, None marks a missing view.

    Parameters
    ----------
    n_components
        The number of latent dimensions. Allow one per class, and some more for style.
    size
        The longer edge, in pixels, that images are stretched to. With None an array keeps its size,
        and other images get their median size, shrunk to at most 64.
    contamination
        The share of bad samples, from 0 to 0.5, if you know it. "auto" flags the scores
        above 1, and 0 trains without weights.
    evidence
        How bad images are found, as for `rkm.RobustGenRKM`. "auto" adds the scan for images in
        colour or over 32 pixels, and downloads its network once. "model" needs no network.
    backbone
        The scan's network, as for `rkm.Scanner`.
    epochs
        The number of passes over the samples. None chooses it from the number of samples.
    learning_rate
        Adam's learning rate.
    device
        "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda", "cuda:<index>" or "mps".
    precision
        The type that the networks train in: "float32", "bfloat16", or "auto" for the quicker one.
    verbose
        Whether to show progress bars.
    random_state
        An integer makes `fit` repeatable.

    Attributes
    ----------
    outlier_scores_
        A score for each training sample, which is the worst of its views' scores.
    outlier_mask_
        Whether each training sample is flagged.
    weights_
        Each training sample's weight, which is 1e-4 if it is flagged and otherwise 1.
    """

    _constraints: ClassVar = {
        "n_components": COUNT,
        "size": optional(integer(MIN_SIDE, MAX_SIDE)),
        "contamination": CONTAMINATION,
        "evidence": one_of(*EVIDENCE),
        "epochs": optional(COUNT),
        "learning_rate": LEARNING_RATE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_components: int = 20,
        *,
        size: int | None = None,
        contamination: float | str = "auto",
        evidence: str = "auto",
        backbone: str | PathLike[str] | None = None,
        epochs: int | None = None,
        learning_rate: float = fitting.LEARNING_RATE,
        device: str = "auto",
        precision: str = "auto",
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.size = size
        self.contamination = contamination
        self.evidence = evidence
        self.backbone = backbone
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.device = device
        self.precision = precision
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, views: Views, y: object = None) -> Self:
        """Train on complete samples and flag the bad ones. Labels are a view, not `y`."""
        check_parameters(self)
        components = int(self.n_components)
        seed = seed_of(self.random_state)
        device = resolve_device(str(self.device))
        with showing(bool(self.verbose)), preferring(self.precision), torch.enable_grad():
            fitted_views, stored = fit_views(views, int(self.size) if self.size else None)
            check_trainable(fitted_views, stored, components)
            schedule = fitting.schedule_for(
                len(stored), components, self.epochs, self.learning_rate, seed
            )
            contamination = contamination_of(self)
            data = screen(fitted_views, stored, views, self._scan, weighs=contamination != 0)
            model = MultiView(data.views, components, seed).to(device)
            return self._adopt(fit(model, data, contamination, schedule))

    def transform(self, views: Views) -> np.ndarray:
        """Return latent codes, (N, n_components), from whichever views are not None."""
        return self._codes(views)

    def inverse_transform(self, codes: ArrayLike) -> list[np.ndarray]:
        """Return all the views of latent codes."""
        model = self._model()
        rows = as_codes(codes, model.architecture.n_components)
        return self._decode(rows, range(len(model.views)))

    def infer(self, views: Views, random_state: Seed = None) -> list[Any]:
        """Return the same list, with each None replaced by that view's estimate.

        If only labels are given, each row is a new random draw of a sample with those labels.
        """
        codes = self._codes(views, np.random.default_rng(seed_of(random_state)))
        missing = [index for index, values in enumerate(views) if values is None]
        estimates = iter(self._decode(codes, missing))
        return [next(estimates) if values is None else values for values in views]

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> list[np.ndarray]:
        """Return all the views of new samples, which are like the unflagged training samples."""
        check_is_fitted(self)
        COUNT.check("n_samples", n_samples)
        sampler = self._sampler([], [])
        assert sampler
        rng = np.random.default_rng(seed_of(random_state))
        return self.inverse_transform(sampler.sample(n_samples, rng))

    def interpolate(self, views: Views, n_steps: int = 10) -> list[np.ndarray]:
        """Return all the views at `n_steps` even steps from one sample's code to another's.

        `views` holds those two samples, which are the first and the last step.
        """
        integer(2).check("n_steps", n_steps)
        codes = self.transform(views)
        if len(codes) != 2:
            raise RKMError(
                f"A path has two ends, but the views hold {len(codes)} samples. Pass two, "
                "such as [images[[0, 5]], None]."
            )
        return self.inverse_transform(np.linspace(codes[0], codes[1], n_steps))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one safetensors file. Unlike a pickle, it will open in later releases."""
        check_is_fitted(self)
        plain = plain_parameters(self, SAVED_PARAMETERS)
        if self.evidence != "auto":
            plain["evidence"] = self.evidence
        self._fitted.save(Path(path), plain)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a saved model."""
        fitted, parameters = load_fitted(Path(path))
        return cls(fitted.model.architecture.n_components, **parameters)._adopt(fitted)

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_fitted"):
            self._fitted.model.cpu()  # The pickle must open without a GPU.
        return super().__getstate__()

    def _scan(self, images: np.ndarray, originals: ImageSet | None) -> TrainingScan | None:
        if not wants_scan(self.evidence, images.shape):
            return None
        device = resolve_device(str(self.device))
        return scan_training_images(images, originals, self.backbone, device)

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted = fitted
        self._samplers: dict[tuple[int, ...], Mixture | None] = {}
        self.outlier_scores_ = fitted.scores.numpy().copy()
        self.outlier_mask_ = self.outlier_scores_ > fitted.threshold
        self.weights_ = hard_weights(self.outlier_scores_, fitted.threshold).astype(np.float32)
        return self

    def _model(self) -> MultiView:
        check_is_fitted(self)
        return self._fitted.model.to(resolve_device(str(self.device)))

    def _codes(self, views: Views, rng: np.random.Generator | None = None) -> np.ndarray:
        """Return the codes that best fit the given views, by least squares.

        Labels alone do not fix a code. They get the mean code of the training samples with those
        labels or, with `rng`, a random draw from the distribution of those codes.
        """
        model = self._model()
        with showing(bool(self.verbose)):
            stored, given = pack(model.views, views)
            encode = partial(model.encode_given, given=given)
            codes = in_chunks(model, encode, stored, "encode").numpy()
        is_label = np.array([isinstance(view, Labels) for view in model.views])
        if not is_label[given].all():
            return codes
        columns = np.flatnonzero(np.array(given)[is_label])
        wanted = classes_of(model.views, stored).numpy()[:, columns]
        for classes in np.unique(wanted, axis=0):
            rows = (wanted == classes).all(1)
            mixture = self._sampler(columns.tolist(), classes.tolist())
            if mixture:
                mean = mixture.shares @ mixture.means
                codes[rows] = mixture.sample(rows.sum(), rng) if rng else mean
        return codes

    def _decode(self, codes: np.ndarray, wanted: Sequence[int]) -> list[np.ndarray]:
        model, rows = self._model(), torch.from_numpy(codes)
        with showing(bool(self.verbose)):
            decoded = [
                in_chunks(model, partial(model.decode_view, i), rows, "decode") for i in wanted
            ]
        return [model.views[i].present(part) for i, part in zip(wanted, decoded, strict=True)]

    def _sampler(self, columns: list[int], classes: list[int]) -> Mixture | None:
        """Return a mixture of the unflagged samples with these classes in these views of labels.

        The result is None if there are no such samples.
        """
        key = (*columns, *classes)
        if key not in self._samplers:
            fitted = self._fitted
            alike = (fitted.classes.numpy()[:, columns] == classes).all(1)
            codes = fitted.codes.numpy()[alike & (fitted.scores.numpy() <= fitted.threshold)]
            self._samplers[key] = fit_sampler(codes) if len(codes) else None
        return self._samplers[key]
