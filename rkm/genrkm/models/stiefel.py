"""Stiefel RKM (Pandey, Fanuel, Schreurs & Suykens 2022), with sample weights."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils.parametrizations import orthogonal

from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.nn.convolutional import Architecture
from rkm.nn.losses import squared_errors


class StiefelRKM(GenRKM):
    """A Gen-RKM whose subspace Adam learns, as a matrix U with orthonormal columns.

    As in Gen-RKM, the finished model's subspace is solved on all the images.

    Parameters
    ----------
    architecture, encoder, decoder, ssim, restore_mean, nested_dropout
        These are as for `GenRKM`.
    sigma
        The standard deviation σ of the noise that is added to the codes. Zero gives the paper's
        deterministic loss, and any other value its noisy one.
    split
        Whether to use the paper's split loss. It reconstructs from the codes as they are, and adds
        the squared distance to the decoding of the noisy ones.
    accuracy
        The weight λ of the reconstruction error.
    """

    kind = "stiefel"
    capturable = False  # The parametrisation's gradient makes the host wait.

    def __init__(
        self,
        architecture: Architecture,
        encoder: nn.Module,
        decoder: nn.Module,
        ssim: float = 0.0,
        sigma: float = 0.0,
        split: bool = False,
        accuracy: float = 1.0,
        restore_mean: bool = False,
        nested_dropout: float = 0.0,
    ) -> None:
        super().__init__(architecture, encoder, decoder, ssim, restore_mean, nested_dropout)
        self.options |= {"sigma": sigma, "split": split, "accuracy": accuracy}
        self.noise_width += architecture.n_components if sigma else 0
        layer = nn.Linear(architecture.n_components, architecture.n_features, bias=False)
        self.learnt = orthogonal(layer, orthogonal_map="cayley")

    @property
    def basis(self) -> Tensor:
        """The solved U, which holds the top eigenvectors of the features' covariance."""
        return self.interconnection / self.eigenvalues.sqrt()

    def begin_epoch(self, stored: Tensor, weights: Tensor) -> dict[str, float]:
        """Do nothing, since no step solves an eigenproblem."""
        return {}

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Return tr C − tr UᵀCU + λ‖x − ψ(UUᵀφ + σUε)‖², with each image counted by its weight.

        C is the covariance of the features, so the traces leave their variance outside of U.
        """
        features = self.encoder(batch)
        basis = self._learnt_basis()
        mean = self.batch_mean(features, weights)
        centred = features - mean
        codes = centred @ basis
        outside = (centred - codes @ basis.T).square().sum(1)

        sigma, split = self.options["sigma"], self.options["split"]
        codes = self._drop_trailing_axes(codes, noise)
        noisy_codes = codes + sigma * noise[:, : codes.shape[1]] if sigma else codes
        reconstruction = self._decode_coordinates(codes if split else noisy_codes, basis, mean)
        losses, squares = self.errors(batch, reconstruction)
        if split:
            from_noisy_codes = self._decode_coordinates(noisy_codes, basis, mean)
            losses = losses + squared_errors(reconstruction, from_noisy_codes)
        # The paper sums the error over an image's pixels.
        losses = outside + self.options["accuracy"] * batch[0].numel() * losses
        return {
            "loss": (weights * losses).mean(),
            "mse": self.batch_mean(squares.detach(), weights),
            "outside": self.batch_mean(outside.detach(), weights),
        }

    def encode(self, batch: Tensor) -> Tensor:
        return (self.encoder(batch) - self.mean) @ self.basis

    def decode(self, codes: Tensor) -> Tensor:
        return self._decode_features(codes @ self.basis.T, self.mean)

    def _learnt_basis(self) -> Tensor:
        """Apply the Cayley map, which solves a linear system.

        On MPS that solve has no gradient before torch 2.10 and a wrong one in 2.10, so it runs
        on the CPU there.
        """
        device = torch.device("cpu") if self.device.type == "mps" else self.device
        layer: Any = self.learnt
        cayley = layer.parametrizations.weight
        state = {name: part.to(device) for name, part in cayley.state_dict(keep_vars=True).items()}
        return functional_call(cayley, state, ()).to(self.device)
