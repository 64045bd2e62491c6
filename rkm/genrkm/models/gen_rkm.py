"""Weighted Gen-RKM (Pandey, Schreurs & Suykens 2020). Unit weights give the plain model."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from rkm.genrkm.models.axes import evenly_spaced, independent_rotation
from rkm.genrkm.models.base import Model
from rkm.nn.convolutional import Architecture, Decoder
from rkm.nn.losses import squared_errors, structure_errors
from rkm.numerics.linalg import weighted_mean
from rkm.numerics.subspace import (
    Moments,
    Subspace,
    batch_solution,
    fit_subspace,
    objective,
    refined_basis,
)
from rkm.training import job
from rkm.utils.errors import RKMError, can_set, parameter, setting
from rkm.utils.memory import Shrinking


class GenRKM(Model):
    """An autoencoder whose latent space is the weighted kernel PCA of the encoder's features.

    Equation numbers are the paper's.

    Parameters
    ----------
    architecture
        The sizes of the images, the features and the latent space.
    encoder, decoder
        The maps φ from images to features, and ψ back.
    ssim
        The weight of 1 − SSIM beside the squared error.
    restore_mean
        Whether the decoder gets Uh plus the features' mean. Without it, the mean of a training
        batch shifts its codes by 1/√rows of a standard deviation, which blurs the images.
    nested_dropout
        The share of a batch's rows that are decoded from the leading axes only. It serves the
        base model alone and is not saved, since fine-tuning with it would blur the samples.
    rotate
        Whether the finished codes are rotated until their first eight axes are most nearly
        independent. This changes no reconstruction. Without it, the axes are those of eq. 6.
    """

    kind = "gen_rkm"
    mean: Tensor
    interconnection: Tensor
    eigenvalues: Tensor
    rotation: Tensor | None  # from the codes of eq. 8 to those that `encode` returns
    tracked: Tensor  # the last step's orthonormal basis, if the model `tracks`

    def __init__(
        self,
        architecture: Architecture,
        encoder: nn.Module,
        decoder: nn.Module,
        ssim: float = 0.0,
        restore_mean: bool = False,
        nested_dropout: float = 0.0,
        rotate: bool = False,
    ) -> None:
        super().__init__(architecture, encoder, decoder)
        self.restore_mean = restore_mean
        self.nested_dropout = nested_dropout
        # These are saved only if they are in use, since a subclass need not take them.
        optional = {"restore_mean": restore_mean, "rotate": rotate}
        self.options = {"ssim": ssim} | {name: value for name, value in optional.items() if value}
        self.noise_width = 1 if nested_dropout else 0
        features, components = architecture.n_features, architecture.n_components
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("interconnection", torch.zeros(features, components))
        self.register_buffer("eigenvalues", torch.zeros(components))
        self.register_buffer("rotation", torch.eye(components) if rotate else None)
        self.register_buffer("tracked", torch.zeros(features, components), persistent=False)

    @property
    def subspace(self) -> Subspace:
        """The solution that `finalize` found."""
        return Subspace(self.mean, self.interconnection, self.eigenvalues)

    @property
    def tracks(self) -> bool:
        """Whether a step refines the last step's basis, since `eigh` would make the host wait."""
        return self.device.type == "cuda"

    @torch.no_grad()
    def begin_epoch(self, stored: Tensor, weights: Tensor) -> dict[str, float]:
        """Solve exactly, so that an epoch needs nothing from the one before, and log that J = 0."""
        features = self._features(stored).cpu().double()
        features, weights = self.whole_batch(features, weights.double())
        solution = fit_subspace(features, weights, self.architecture.n_components)
        if self.tracks:
            self.tracked.copy_(torch.linalg.qr(solution.interconnection).Q)
        return {"J": objective(solution, features, weights).item()}

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Return eq. 11, with the eigenproblem solved on this batch and its solution held constant.

        The solve makes J zero, so only the reconstruction term remains, and Adam ignores its
        scale c_acc. Adding J would be wrong: with U held constant its gradient is not zero and
        inflates the features.
        """
        return self._loss_of(self.encoder(batch), batch, weights, noise)

    def _loss_of(
        self, features: Tensor, batch: Tensor, weights: Tensor, noise: Tensor
    ) -> dict[str, Tensor]:
        mean, basis = self._solve_batch(features, weights)
        # This is ψ(UΛ⁻¹Uᵀφ), eq. 8 and then eq. 7, through the orthonormal basis UΛ^-½.
        coordinates = self._drop_trailing_axes((features - mean) @ basis, noise)
        reconstruction = self._decode_coordinates(coordinates, basis, mean)
        losses, squares = self.errors(batch, reconstruction)
        return {
            "loss": (weights * losses).mean(),
            "mse": self.batch_mean(squares.detach(), weights),
        }

    def errors(self, batch: Tensor, reconstruction: Tensor) -> tuple[Tensor, Tensor]:
        """Return for each row the error that is minimised, and the mean squared error."""
        squares = squared_errors(batch, reconstruction)
        return squares + structure_errors(batch, reconstruction, self.options["ssim"]), squares

    @torch.no_grad()
    def finalize(self, images: Tensor, weights: Tensor) -> None:
        """Solve for the subspace of all the images, which `encode` and `decode` then use."""
        if len(images) < self.architecture.n_features:
            solution = self._solve_from_features(images, weights)
        else:
            solution = self._solve_from_moments(images, weights)
        _check_rank(solution, self.architecture.n_components)
        for buffer, value in zip(self.subspace, solution, strict=True):
            buffer.copy_(value.float())
        if self.rotation is not None:
            self.rotation.copy_(job.run_once(lambda: self._solve_rotation(images, weights)))

    def encode(self, batch: Tensor) -> Tensor:
        codes = self.subspace.project(self.encoder(batch))
        return codes if self.rotation is None else codes @ self.rotation

    def decode(self, codes: Tensor) -> Tensor:
        codes = codes if self.rotation is None else codes @ self.rotation.T
        return self._decode_features(self.subspace.lift(codes), self.mean)

    def _features(self, stored: Tensor) -> Tensor:
        return self.encoder(self.prepare(stored.to(self.device)))

    def _features_in_chunks(self, images: Tensor) -> Iterator[tuple[slice, Tensor]]:
        chunks = Shrinking(self.chunk_rows)
        return chunks.parts(lambda rows: self._features(images[rows]), len(images))

    def _solve_from_features(self, images: Tensor, weights: Tensor) -> Subspace:
        """Solve the dual problem, which is the smaller one for fewer images than features."""

        def features_of(part: slice) -> Tensor:
            return torch.cat([chunk for _, chunk in self._features_in_chunks(images[part])]).cpu()

        features = torch.cat(job.map_parts(features_of, len(images)))
        return job.run_once(lambda: fit_subspace(features, weights, self.architecture.n_components))

    def _solve_from_moments(self, images: Tensor, weights: Tensor) -> Subspace:
        """Solve the primal problem, in memory that does not grow with the number of images."""

        def moments_of(part: slice) -> Moments:
            chunks = self._features_in_chunks(images[part])
            return Moments.combined(Moments.of(chunk, weights[part][at]) for at, chunk in chunks)

        moments = Moments.combined(job.map_parts(moments_of, len(images)))
        return job.run_once(lambda: moments.solve(self.architecture.n_components))

    def _solve_rotation(self, images: Tensor, weights: Tensor) -> Tensor:
        """Fit the rotation to the images that have at least half of the greatest weight."""
        rows = evenly_spaced((weights >= weights.max() / 2).nonzero()[:, 0])
        features = torch.cat([chunk for _, chunk in self._features_in_chunks(images[rows])])
        codes = self.subspace.project(features).cpu().double().numpy()
        return torch.from_numpy(independent_rotation(codes)).float()

    def _solve_batch(self, features: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the batch's mean, with its gradient, and an orthonormal basis of its subspace."""
        features, weights = self.whole_batch(features, weights)
        if not self.tracks:
            return batch_solution(features, weights, self.architecture.n_components)
        mean = weighted_mean(features, weights)
        centred = (features - mean).detach()
        self.tracked.copy_(refined_basis(self.tracked, centred, weights))
        return mean, self.tracked

    def _decode_coordinates(self, coordinates: Tensor, basis: Tensor, mean: Tensor) -> Tensor:
        """Decode points of the subspace. The built-in decoder has a shortcut for these."""
        if isinstance(self.decoder, Decoder):
            origin = mean if self.restore_mean else None
            return self.decoder.within_subspace(coordinates, basis, origin)
        return self._decode_features(coordinates @ basis.T, mean)

    def _decode_features(self, centred: Tensor, mean: Tensor) -> Tensor:
        return self.decoder(centred + mean if self.restore_mean else centred)

    def _drop_trailing_axes(self, codes: Tensor, noise: Tensor) -> Tensor:
        """Apply nested dropout (Rippel, Gelbart & Adams 2014), drawn from `noise`'s last column.

        A row that is truncated keeps its first 1 to s − 1 axes, each count being equally likely.
        """
        if not self.nested_dropout:
            return codes
        axes = codes.shape[1]
        uniform = torch.special.ndtr(noise[:, -1:])
        needed = self.nested_dropout * torch.arange(axes, device=codes.device)
        return codes * (needed <= uniform * (axes - 1))


def _check_rank(solution: Subspace, count: int) -> None:
    """Refuse features that do not span the latent space."""
    rank = int(solution.eigenvalues.count_nonzero())
    if rank >= count:
        return
    remedy = "lower the learning rate"
    if not can_set("learning_rate"):
        remedy = f"try another {parameter('random_state')}"
    raise RKMError(
        f"The images' features vary in only {rank} directions, fewer than "
        f"{setting('n_components', count)}. Either training collapsed ({remedy}) or the "
        f"images are too alike (lower {parameter('n_components')} or add different images)."
    )
