"""Gen-RKM with the loss exactly as Pandey, Schreurs and Suykens (2020) write it."""

import torch
from torch import Tensor

from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.nn.losses import squared_errors
from rkm.numerics.linalg import weighted_mean

# The paper does not state these. J is zero at the solution, and Adam ignores the loss's scale.
C_STAB, C_ACC = 1, 100


class LiteralGenRKM(GenRKM):
    """It minimises all of eq. 11, with the gradient taken through the batch's eigenproblem."""

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        features, diagonal = self.encoder(batch).double(), weights.double()[:, None]
        centred = features - weighted_mean(features, diagonal[:, 0])
        # With H = √D G, eq. 6 is the symmetric problem √D K √D G = G Λ.
        scaled = diagonal.sqrt() * centred
        values, vectors = torch.linalg.eigh(scaled @ scaled.T)
        leading = slice(-self.architecture.n_components, None)
        hidden = diagonal.sqrt() * vectors[:, leading]
        interconnection = centred.T @ hidden

        energy = (hidden.square() * values[leading] / diagonal).sum()
        pairing = (centred @ interconnection * hidden).sum()
        objective = (energy + interconnection.square().sum()) / 2 - pairing
        drawn = self.decoder((hidden @ interconnection.T).to(batch.dtype))
        errors = squared_errors(batch, drawn)
        loss = objective + C_STAB / 2 * objective**2 + C_ACC * (weights * errors).mean()
        return {"loss": loss.to(batch.dtype), "mse": self.batch_mean(errors.detach(), weights)}
