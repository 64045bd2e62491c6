"""What latent codes are for: samples, paths between images, walks along axes, and variations."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rkm.genrkm import generation
from rkm.genrkm.classes import members
from rkm.genrkm.detail.codes import thumbnails_of
from rkm.genrkm.detail.flow import CODE_NOISE
from rkm.genrkm.detail.stored import Detail
from rkm.genrkm.detail.training import views
from rkm.genrkm.models.inference import decode, draw, encode
from rkm.genrkm.outliers.base import Inputs
from rkm.genrkm.outliers.scan_detector import ScanDetector
from rkm.genrkm.trained import Trained
from rkm.io.pixels import to_bytes
from rkm.legacy.residual_flow import ResidualFlow, is_residual_flow
from rkm.numerics.mixture import Mixture
from rkm.utils.errors import RKMError, parameter

# An image that copies a training image is drawn again, with new noise and with its code moved
# towards a random one. The code is all new at the first of these attempts, and the second is the
# last. So a sample is refused only if nearly all are copies.
ATTEMPTS_TO_NEW_CODE, MAX_ATTEMPTS = 6, 60
VARIATION = 0.3  # By default a variation moves a code by this share of the set's spread.


class OnlyCopies(RKMError):
    """The detail network draws hardly anything but its training images."""


class Generator:
    """Draws a trained model's images, as floats of shape (N, H, W, C).

    Its codes are those of the detail network if the model has one, and otherwise the model's own.
    The detail network's images are never copies of training images, unless `allow_copies` is set.
    """

    def __init__(self, trained: Trained, sampler: str = "mixture") -> None:
        self.trained, self.sampler_name = trained, sampler
        self.allow_copies = False
        self.detail = None
        if trained.detail and not is_residual_flow(trained.detail):
            self.detail = Detail.from_tensors(trained.detail, trained.model)
        self.codes = (self.detail.codes if self.detail else trained.retained_codes).numpy()
        self._class_samplers: dict[bytes, Mixture] = {}

    @cached_property
    def sampler(self) -> Mixture:
        return self._fit_sampler(self.codes)

    def encode(self, inputs: Inputs) -> np.ndarray:
        """Return the codes of images. Those of a model that was scanned take the backbone."""
        if not self.detail:
            return encode(inputs.model, inputs.images).numpy()
        scan = self.trained.scan
        embeddings = ScanDetector.from_tensors(scan, 1).embed(inputs) if scan else None
        return self.detail.space.encode(*views(inputs.model, inputs.images, embeddings)).numpy()

    def from_model_codes(self, codes: Tensor) -> np.ndarray:
        """Return the codes of the images that the model's own codes decode to."""
        if not self.detail:
            return codes.numpy()
        thumbnails = thumbnails_of(to_bytes(decode(self.trained.model, codes))).flatten(1)
        if self.trained.scan:
            return self.detail.space.infer(thumbnails).numpy()
        return self.detail.space.encode(thumbnails, codes).numpy()

    def sample(self, count: int, rng: np.random.Generator, label: object = None) -> Tensor:
        """Return new images, of one class if a `label` is given."""
        sampler = self.sampler if label is None else self._sampler_of(label)
        return self.draw(sampler.sample(count, rng), _noise_seeds(count, rng), sampler)

    def walk(self, axis: int, steps: int, seed: int) -> Tensor:
        """Return images along an axis, through a central code."""
        return self.draw(generation.traversal(self.codes, axis, steps), seed)

    def walks(self, axes: int, steps: int, seed: int) -> list[Tensor]:
        """Return the walk along each of the leading axes."""
        return [self.walk(axis, steps, seed) for axis in range(min(axes, self.codes.shape[1]))]

    def vary(
        self, codes: np.ndarray, count: int, strength: float, rng: np.random.Generator
    ) -> Tensor:
        """Return `count` images around each code, at `strength` times the set's own spread."""
        centres = codes.repeat(count, 0)
        first, second = (self.sampler.sample(len(centres), rng) for _ in range(2))
        moved = centres + strength * (first - second) / np.sqrt(2)
        return self.draw(moved, _noise_seeds(len(moved), rng))

    def draw(
        self, codes: np.ndarray, seeds: np.ndarray | int, sampler: Mixture | None = None
    ) -> Tensor:
        """Return the codes' images. Each depends on its own code and seed alone.

        One seed for all holds the noise fixed. A copy's code is moved towards one of `sampler`.
        """
        seeds = np.broadcast_to(seeds, len(codes))
        images = self._render(codes, seeds)
        if not self.detail or self.allow_copies:
            return images
        check = self.detail.check
        rows = np.flatnonzero(check.flags(to_bytes(images)))
        for attempt in range(1, MAX_ATTEMPTS + 1):
            if not len(rows):
                break
            rngs = [np.random.default_rng([seed, attempt]) for seed in seeds[rows].tolist()]
            others = np.concatenate([(sampler or self.sampler).sample(1, rng) for rng in rngs])
            share = min(1, attempt / ATTEMPTS_TO_NEW_CODE)
            new_seeds = np.array([rng.integers(2**32) for rng in rngs])
            images[rows] = self._render((1 - share) * codes[rows] + share * others, new_seeds)
            rows = rows[check.flags(to_bytes(images[rows]))]
        if len(rows):
            raise OnlyCopies(
                "This model draws hardly anything but copies of its training images. Fit it again "
                "on more images or for less time. If those images may be seen, give "
                f"{parameter('allow_copies', 'allow_copies=True')}."
            )
        return images

    def _render(self, codes: np.ndarray, seeds: np.ndarray) -> Tensor:
        model, given = self.trained.model, torch.from_numpy(codes).float()
        if self.detail:
            return draw(model, self.detail.flow.to(model.device).draw, given, seeds)
        if not self.trained.detail:
            return decode(model, given)
        return draw(model, ResidualFlow(self.trained.detail, model).draw, given, seeds)

    def _fit_sampler(self, codes: np.ndarray) -> Mixture:
        """The detail network is given noisy codes, as it was in training."""
        return generation.fit_sampler(codes, self.sampler_name, CODE_NOISE if self.detail else 0)

    def _sampler_of(self, label: object) -> Mixture:
        mask = members(self.trained.classes, label)
        key = np.packbits(mask).tobytes()
        if key not in self._class_samplers:
            self._class_samplers[key] = self._fit_sampler(self.codes[mask])
        return self._class_samplers[key]


def _noise_seeds(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return seeds from a stream of their own, so that drawing them changes no later codes."""
    return rng.spawn(1)[0].integers(2**32, size=count)
