"""Stiefel RKM (Pandey, Fanuel, Schreurs & Suykens 2022), with sample weights."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils.parametrizations import orthogonal

from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.nn.convolutional import Architecture
from rkm.nn.losses import squared_errors
from rkm.training import distributed


class StiefelRKM(GenRKM):
    """Adam learns the subspace, as a matrix U with orthonormal columns.

    With `sigma` = 0 the loss is the deterministic one. Otherwise it is the noisy one or, with
    `split`, the split one. `accuracy` is the paper's λ. As in Gen-RKM, the finished model's
    subspace is solved on all the images.
    """

    kind = "stiefel"
    capturable = False  # the parametrisation's gradient waits for the device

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
        """The solved U: the top eigenvectors of the features' covariance."""
        return self.interconnection / self.eigenvalues.sqrt()

    def begin_epoch(self, stored: Tensor, weights: Tensor) -> dict[str, float]:
        return {}

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """tr C − tr UᵀCU + λ‖x − ψ(UUᵀφ + σUε)‖², each image counted by its weight."""
        features, basis = self.encoder(batch), self._learnt_basis()
        mean = distributed.mean(features, weights)
        centred = features - mean
        codes = centred @ basis
        outside = (centred - codes @ basis.T).square().sum(1)
        codes, sigma = self._truncate(codes, noise), self.options["sigma"]
        shaken = codes + sigma * noise[:, : codes.shape[1]] if sigma else codes
        split = self.options["split"]
        reconstruction = self._draw_within(codes if split else shaken, basis, mean)
        losses, squares = self.errors(batch, reconstruction)
        if split:
            losses = losses + squared_errors(reconstruction, self._draw_within(shaken, basis, mean))
        losses = outside + self.options["accuracy"] * batch[0].numel() * losses
        return {
            "loss": (weights * losses).mean(),
            "mse": distributed.mean(squares.detach(), weights),
            "outside": distributed.mean(outside.detach(), weights),
        }

    def encode(self, batch: Tensor) -> Tensor:
        return (self.encoder(batch) - self.mean) @ self.basis

    def decode(self, codes: Tensor) -> Tensor:
        return self._draw(codes @ self.basis.T, self.mean)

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
