"""The VAE and β-VAE baselines, on the same networks as Gen-RKM."""

from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from rkm.genrkm.models.base import Model
from rkm.nn.convolutional import Architecture
from rkm.nn.losses import squared_errors, structure_errors
from rkm.numerics.linalg import weighted_mean


class VAE(Model):
    """Two linear layers stand where Gen-RKM has its subspace."""

    kind = "vae"
    decoder: nn.Sequential

    def __init__(
        self,
        architecture: Architecture,
        encoder: nn.Module,
        decoder: nn.Sequential,
        beta: float = 1.0,
        ssim: float = 0.0,
    ) -> None:
        super().__init__(architecture, encoder, decoder)
        self.options = {"beta": beta, "ssim": ssim}
        self.noise_width = architecture.n_components
        self.posterior = nn.Linear(architecture.n_features, 2 * architecture.n_components)
        self.lift = nn.Linear(architecture.n_components, architecture.n_features)

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """The negative evidence lower bound per image: Bernoulli pixels, and β times the KL."""
        mean, log_variance = self.posterior(self.encoder(batch)).chunk(2, dim=1)
        # The likelihood is steadier on the logits, before the decoder's last layer.
        logits = self.decoder[:-1](self.lift(mean + noise * (log_variance / 2).exp()))
        surprise = binary_cross_entropy_with_logits(logits, batch, reduction="none").sum((1, 2, 3))
        # In step with Gen-RKM's term: near mid-grey a pixel's surprise is twice its squared error.
        structure = structure_errors(batch, logits.sigmoid(), self.options["ssim"])
        surprise = surprise + 2 * batch[0].numel() * structure
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        return {
            "loss": (weights * (surprise + self.options["beta"] * divergence)).mean(),
            "mse": weighted_mean(squared_errors(batch, logits.detach().sigmoid()), weights),
            "kl": weighted_mean(divergence.detach(), weights),
        }

    def encode(self, batch: Tensor) -> Tensor:
        """The posterior mean."""
        return self.posterior(self.encoder(batch)).chunk(2, dim=1)[0]

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(self.lift(codes))
