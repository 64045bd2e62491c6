"""The VAE and β-VAE baselines, on the same networks as Gen-RKM."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from rkm.linalg import weighted_mean
from rkm.models.base import Model, squared_errors
from rkm.networks import N_FEATURES, Architecture


class VAE(Model):
    """Two linear layers stand where Gen-RKM has its subspace."""

    kind = "vae"

    def __init__(
        self, architecture: Architecture, mean_pixel: float = 0.5, beta: float = 1.0
    ) -> None:
        super().__init__(architecture, mean_pixel)
        self.options = {"beta": beta}
        self.posterior = nn.Linear(N_FEATURES, 2 * architecture.n_components)
        self.lift = nn.Linear(architecture.n_components, N_FEATURES)

    def loss(self, batch: Tensor, weights: Tensor, rng: torch.Generator) -> dict[str, Tensor]:
        """The negative evidence lower bound per image: Bernoulli pixels, and β times the KL."""
        mean, log_variance = self.posterior(self.encoder(batch)).chunk(2, dim=1)
        noise = torch.randn(mean.shape, generator=rng).to(mean.device)
        logits = self.decoder(self.lift(mean + noise * (log_variance / 2).exp()))
        surprise = binary_cross_entropy_with_logits(logits, batch, reduction="none").sum((1, 2, 3))
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        return {
            "loss": (weights * (surprise + self.options["beta"] * divergence)).mean(),
            "mse": weighted_mean(squared_errors(batch, logits.detach().sigmoid()), weights),
            "kl": weighted_mean(divergence, weights),
        }

    def encode(self, batch: Tensor) -> Tensor:
        """The posterior mean."""
        return self.posterior(self.encoder(batch)).chunk(2, dim=1)[0]

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(self.lift(codes)).sigmoid()
