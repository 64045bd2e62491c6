"""Weighted Gen-RKM (Pandey, Schreurs & Suykens 2020). Unit weights give the plain model."""

import torch
from torch import Tensor, nn

from rkm.errors import RKMError
from rkm.linalg import weighted_mean
from rkm.models.base import Model
from rkm.models.losses import squared_errors, structure_errors
from rkm.networks import Architecture
from rkm.pixels import float_chunks
from rkm.subspace import Subspace, fit_subspace, objective


class GenRKM(Model):
    kind = "gen_rkm"
    mean: Tensor
    interconnection: Tensor
    eigenvalues: Tensor

    def __init__(
        self, architecture: Architecture, encoder: nn.Module, decoder: nn.Module, ssim: float = 0.0
    ) -> None:
        super().__init__(architecture, encoder, decoder)
        self.options = {"ssim": ssim}
        features, components = architecture.n_features, architecture.n_components
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("interconnection", torch.zeros(features, components))
        self.register_buffer("eigenvalues", torch.zeros(components))

    @property
    def subspace(self) -> Subspace:
        return Subspace(self.mean, self.interconnection, self.eigenvalues)

    def loss(self, batch: Tensor, weights: Tensor, rng: torch.Generator) -> dict[str, Tensor]:
        """Eq. 11, with the eigenproblem solved on this batch and its solution held constant.

        The solve makes J zero, so only the reconstruction term remains, and Adam ignores its
        scale c_acc. J is logged as a check. Adding it would be wrong: with U held constant its
        gradient is not zero and inflates the features.
        """
        features = self.encoder(batch)
        solution = fit_subspace(features, weights, self.architecture.n_components)
        subspace = Subspace(
            weighted_mean(features, weights),
            solution.interconnection.float().to(features.device),
            solution.eigenvalues.float().to(features.device),
        )
        reconstruction = self.decoder(subspace.lift(subspace.project(features)))
        errors = squared_errors(batch, reconstruction)
        structure = structure_errors(batch, reconstruction, self.options["ssim"])
        return {
            "loss": (weights * (errors + structure)).mean(),
            "mse": weighted_mean(errors, weights),
            "J": objective(solution, features.detach().cpu().double(), weights.cpu().double()),
        }

    @torch.no_grad()
    def finalize(self, images: Tensor, weights: Tensor) -> None:
        features = torch.cat([self.encoder(batch) for batch in float_chunks(images, self.device)])
        count = self.architecture.n_components
        solution = fit_subspace(features, weights, count)
        if (rank := int(solution.eigenvalues.count_nonzero())) < count:
            raise RKMError(
                f"The images' features vary in only {rank} directions, fewer than "
                f"n_components={count}. Either training collapsed (lower the learning rate) or "
                "the images are too alike (lower n_components or add different images)."
            )
        for buffer, value in zip(self.subspace, solution, strict=True):
            buffer.copy_(value.float())

    def encode(self, batch: Tensor) -> Tensor:
        return self.subspace.project(self.encoder(batch))

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(self.subspace.lift(codes))
