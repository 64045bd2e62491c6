"""The latent space of the detail network: weighted kernel PCA on two views of each image.

One view is a thumbnail, which holds colours and layout. The other is an embedding, which tells
what the image shows. Their features are concatenated, so their linear kernels add (Pandey, Schreurs
& Suykens 2021), and the images' weights enter as in eq. 6 of the robust paper.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from rkm.io.pixels import chunk_size, to_float
from rkm.numerics.neighbours import blocks
from rkm.numerics.subspace import Moments

THUMBNAIL_SIDE = 8
# Inferring a code from its thumbnail alone allows for this much noise in each of its pixels.
THUMBNAIL_NOISE = 0.02


class CodeSpace(NamedTuple):
    """The linear maps between the two views and the codes, whose mean square is one."""

    mean: Tensor  # (d,): that of the thumbnail's pixels, and then that of the embedding
    projection: Tensor  # (d, components), from the centred views to the code
    preimage: Tensor  # (components, thumbnail's pixels), from the code to the centred thumbnail

    @classmethod
    def fit(
        cls,
        thumbnails: Tensor,
        embeddings: Tensor,
        weights: Tensor,
        count: int,
        thumbnail_weight: float,
        standardise: bool,
    ) -> Self:
        """Solve for `count` components, with each view scaled by its total variance.

        The thumbnail's kernel counts `thumbnail_weight` times as much as the embedding's.
        With `standardise`, each number of the embedding first gets the same variance.
        """
        weight, mean, scatter = Moments.combined(
            Moments.of(torch.cat([thumbnails[rows], embeddings[rows]], 1), weights[rows])
            for rows in blocks(len(weights))
            if weights[rows].any()
        )
        pixels = thumbnails.shape[1]
        variances = (scatter.diagonal() / weight).clamp(1e-12)
        of_thumbnail, of_embedding = variances[:pixels], variances[pixels:]
        if not standardise:
            of_embedding = of_embedding.mean().expand_as(of_embedding)
        total = of_thumbnail.sum() / thumbnail_weight
        scale = torch.cat([total.expand(pixels), len(of_embedding) * of_embedding]).rsqrt()
        covariance = scatter / weight * torch.outer(scale, scale)
        _, interconnection, eigenvalues = Moments(weight, mean, covariance).solve(count)

        # Whitening half way keeps the leading axes ahead, so that the noise which training adds to
        # a code hides its trailing components first.
        deviations = eigenvalues.sqrt()
        gains = torch.where(deviations > 0, (deviations * deviations.mean()).rsqrt(), 0)
        axes = functional.normalize(interconnection, dim=0)
        projection = scale[:, None] * axes * gains
        preimage = (axes * (deviations * deviations.mean()).sqrt() / scale[:, None]).T
        return cls(mean.float(), projection.float(), preimage[:, :pixels].float().contiguous())

    @property
    def n_components(self) -> int:
        return len(self.preimage)

    def encode(self, thumbnails: Tensor, embeddings: Tensor) -> Tensor:
        """Return the codes of images, (N, components)."""
        parts = (
            torch.cat([thumbnails[rows], embeddings[rows]], 1) for rows in blocks(len(thumbnails))
        )
        return torch.cat([(views - self.mean) @ self.projection for views in parts])

    def infer(self, thumbnails: Tensor) -> Tensor:
        """Return the most probable codes of thumbnails without embeddings, by ridge regression."""
        gram = self.preimage @ self.preimage.T + THUMBNAIL_NOISE**2 * torch.eye(self.n_components)
        centred = thumbnails - self.mean[: thumbnails.shape[1]]
        return torch.linalg.solve(gram, self.preimage @ centred.T).T


def thumbnails_of(images: Tensor, side: int = THUMBNAIL_SIDE) -> Tensor:
    """Return uint8 images, (N, H, W, C), as floats of shape (N, C, side, side)."""
    chunks = images.split(chunk_size(*images.shape[1:3]))
    return torch.cat([functional.adaptive_avg_pool2d(to_float(chunk), side) for chunk in chunks])
