"""The VAE and β-VAE baselines, on the same networks as Gen-RKM."""

from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from rkm.genrkm.models.base import Model
from rkm.nn.convolutional import Architecture
from rkm.nn.losses import squared_errors, structure_errors


class VAE(Model):
    """A variational autoencoder. Two linear layers stand where Gen-RKM has its subspace.

    Parameters
    ----------
    architecture, encoder, decoder, ssim
        These are as for `GenRKM`. The decoder's last layer must be a sigmoid.
    beta
        The weight β of the Kullback–Leibler divergence.
    """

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
        """Return the negative evidence lower bound per image, for Bernoulli pixels."""
        mean, log_variance = self.posterior(self.encoder(batch)).chunk(2, dim=1)
        codes = mean + noise * (log_variance / 2).exp()
        # The likelihood is more stable on the logits, which come before the decoder's last layer.
        logits = self.decoder[:-1](self.lift(codes))
        nll = binary_cross_entropy_with_logits(logits, batch, reduction="none").sum((1, 2, 3))
        # Near mid-grey, a pixel's negative log-likelihood grows by twice its squared error. So the
        # factor 2 gives SSIM the same weight as in Gen-RKM.
        structure = structure_errors(batch, logits.sigmoid(), self.options["ssim"])
        nll = nll + 2 * batch[0].numel() * structure
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        return {
            "loss": (weights * (nll + self.options["beta"] * divergence)).mean(),
            "mse": self.batch_mean(squared_errors(batch, logits.detach().sigmoid()), weights),
            "kl": self.batch_mean(divergence.detach(), weights),
        }

    def encode(self, batch: Tensor) -> Tensor:
        """Return the posterior's mean."""
        return self.posterior(self.encoder(batch)).chunk(2, dim=1)[0]

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(self.lift(codes))
