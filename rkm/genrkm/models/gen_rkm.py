"""Weighted Gen-RKM (Pandey, Schreurs & Suykens 2020). Unit weights give the plain model."""

import torch
from torch import Tensor, nn

from rkm.genrkm.models.base import Model
from rkm.nn.convolutional import Architecture, Decoder
from rkm.nn.losses import squared_errors, structure_errors
from rkm.numerics.subspace import (
    Subspace,
    batch_solution,
    fit_in_chunks,
    fit_subspace,
    objective,
    refined_basis,
)
from rkm.training import distributed
from rkm.utils.errors import RKMError, can_set, parameter, setting
from rkm.utils.memory import Shrinking


class GenRKM(Model):
    """With `restore_mean` the decoder gets Uh plus the features' mean.

    `nested_dropout` is the share of a batch's rows that are decoded from the leading axes only.
    It serves the base model alone and is not saved: fine-tuning with it would blur the samples.
    """

    kind = "gen_rkm"
    mean: Tensor
    interconnection: Tensor
    eigenvalues: Tensor
    tracked: Tensor  # the last step's orthonormal basis, if the model `tracks`

    def __init__(
        self,
        architecture: Architecture,
        encoder: nn.Module,
        decoder: nn.Module,
        ssim: float = 0.0,
        restore_mean: bool = False,
        nested_dropout: float = 0.0,
    ) -> None:
        super().__init__(architecture, encoder, decoder)
        self.restore_mean, self.nested_dropout = restore_mean, nested_dropout
        self.options = {"ssim": ssim}
        if restore_mean:  # only then, so that releases without it open the other models
            self.options["restore_mean"] = True
        self.noise_width = 1 if nested_dropout else 0
        features, components = architecture.n_features, architecture.n_components
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("interconnection", torch.zeros(features, components))
        self.register_buffer("eigenvalues", torch.zeros(components))
        self.register_buffer("tracked", torch.zeros(features, components), persistent=False)

    @property
    def subspace(self) -> Subspace:
        return Subspace(self.mean, self.interconnection, self.eigenvalues)

    @property
    def tracks(self) -> bool:
        """Whether a step refines the last one's subspace: `eigh` would make the host wait."""
        return self.device.type == "cuda"

    @torch.no_grad()
    def begin_epoch(self, stored: Tensor, weights: Tensor) -> dict[str, float]:
        """Solve exactly, so that an epoch needs nothing from the one before, and check J = 0."""
        features, weights = self._features(stored).cpu().double(), weights.double()
        solution = fit_subspace(features, weights, self.architecture.n_components)
        if self.tracks:
            self.tracked.copy_(torch.linalg.qr(solution.interconnection).Q)
        return {"J": objective(solution, features, weights).item()}

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Eq. 11, with the eigenproblem solved on this batch and its solution held constant.

        The solve makes J zero, so only the reconstruction term remains, and Adam ignores its
        scale c_acc. Adding J would be wrong: with U held constant its gradient is not zero and
        inflates the features.
        """
        reconstruction = self._through_subspace(self.encoder(batch), weights, noise)
        losses, squares = self.errors(batch, reconstruction)
        return {
            "loss": (weights * losses).mean(),
            "mse": distributed.mean(squares.detach(), weights),
        }

    def errors(self, batch: Tensor, reconstruction: Tensor) -> tuple[Tensor, Tensor]:
        """Per row, the error that is minimised and the mean squared error."""
        squares = squared_errors(batch, reconstruction)
        return squares + structure_errors(batch, reconstruction, self.options["ssim"]), squares

    @torch.no_grad()
    def finalize(self, images: Tensor, weights: Tensor) -> None:
        own, count = distributed.shard(len(images)), self.architecture.n_components
        few, images, weights = len(images) < self.architecture.n_features, images[own], weights[own]
        parts = Shrinking(self.chunk_rows).parts(lambda at: self._features(images[at]), len(images))
        if few:
            solution = fit_subspace(torch.cat([part for _, part in parts]), weights, count)
        else:
            solution = fit_in_chunks(((part, weights[rows]) for rows, part in parts), count)
        if (rank := int(solution.eigenvalues.count_nonzero())) < count:
            remedy = "lower the learning rate"
            if not can_set("learning_rate"):
                remedy = f"try another {parameter('random_state')}"
            raise RKMError(
                f"The images' features vary in only {rank} directions, fewer than "
                f"{setting('n_components', count)}. Either training collapsed ({remedy}) or the "
                f"images are too alike (lower {parameter('n_components')} or add different images)."
            )
        for buffer, value in zip(self.subspace, solution, strict=True):
            buffer.copy_(value.float())

    def encode(self, batch: Tensor) -> Tensor:
        return self.subspace.project(self.encoder(batch))

    def decode(self, codes: Tensor) -> Tensor:
        return self._draw(self.subspace.lift(codes), self.mean)

    def _features(self, stored: Tensor) -> Tensor:
        return self.encoder(self.prepare(stored.to(self.device)))

    def _through_subspace(self, features: Tensor, weights: Tensor, noise: Tensor) -> Tensor:
        """ψ(UΛ⁻¹Uᵀφ): eq. 8, then eq. 7, by the orthonormal basis UΛ^-½."""
        if self.tracks:
            mean = distributed.mean(features, weights)
            centred = (features - mean).detach()
            basis = self.tracked.copy_(refined_basis(self.tracked, centred, weights))
        else:
            mean, basis = batch_solution(features, weights, self.architecture.n_components)
        return self._draw_within(self._truncate((features - mean) @ basis, noise), basis, mean)

    def _draw_within(self, coordinates: Tensor, axes: Tensor, mean: Tensor) -> Tensor:
        if isinstance(self.decoder, Decoder):
            return self.decoder.within(coordinates, axes, mean if self.restore_mean else None)
        return self._draw(coordinates @ axes.T, mean)

    def _draw(self, centred: Tensor, mean: Tensor) -> Tensor:
        """Left out, a batch's mean shifts its codes by 1/√rows of a deviation, which blurs."""
        return self.decoder(centred + mean if self.restore_mean else centred)

    def _truncate(self, codes: Tensor, noise: Tensor) -> Tensor:
        """Nested dropout (Rippel, Gelbart & Adams 2014), drawn from the last column of `noise`.

        A row that is cut keeps its first 1 to s − 1 axes, each count equally likely.
        """
        if not self.nested_dropout:
            return codes
        axes, uniform = codes.shape[1], torch.special.ndtr(noise[:, -1:])
        needed = self.nested_dropout * torch.arange(axes, device=codes.device)
        return codes * (needed <= uniform * (axes - 1))
