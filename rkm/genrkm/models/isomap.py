"""A Gen-RKM whose few latent axes are kept from folding by an Isomap embedding of the images."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from rkm.genrkm.models.axes import evenly_spaced
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.io.pixels import chunk_size, to_float
from rkm.nn.convolutional import Architecture
from rkm.numerics.linalg import weighted_mean
from rkm.training import job

NEIGHBOURS = 10  # Fewer may leave the graph in pieces, and more may cut across a fold.


class IsomapRKM(GenRKM):
    """A Gen-RKM whose loss also draws the features towards the images' Isomap embedding.

    The reconstruction error alone is nearly the same for a latent space that is folded. This does
    not suit a factor that is a circle, such as hue, since Isomap gives that two axes.

    Parameters
    ----------
    architecture, encoder, decoder, ssim, restore_mean, nested_dropout, rotate
        These are as for `GenRKM`.
    isomap
        The weight of 1 − the alignment between the kernel matrices of features and embedding.
    """

    kind = "gen_rkm_isomap"

    def __init__(
        self,
        architecture: Architecture,
        encoder: nn.Module,
        decoder: nn.Module,
        isomap: float,
        ssim: float = 0.0,
        restore_mean: bool = False,
        nested_dropout: float = 0.0,
        rotate: bool = False,
    ) -> None:
        super().__init__(architecture, encoder, decoder, ssim, restore_mean, nested_dropout, rotate)
        self.options["isomap"] = isomap

    def labels_for(self, stored: Tensor) -> Tensor:
        return job.run_once(lambda: isomap_embedding(stored, self.architecture.n_components))

    def loss(
        self, batch: Tensor, weights: Tensor, noise: Tensor, embedding: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Return Gen-RKM's loss plus the misalignment, if the rows' `embedding` is given."""
        features = self.encoder(batch)
        terms = self._loss_of(features, batch, weights, noise)
        if embedding is not None:
            embedding, _ = self.whole_batch(embedding, weights)
            features, weights = self.whole_batch(features, weights)
            misalignment = 1 - kernel_alignment(features, embedding, weights)
            terms["loss"] = terms["loss"] + self.options["isomap"] * misalignment
        return terms


def isomap_embedding(images: Tensor, count: int) -> Tensor:
    """Embed uint8 images in `count` dimensions by Isomap (Tenenbaum, de Silva & Langford 2000).

    This is kernel PCA of the lengths of the shortest paths through the images' nearest neighbours.
    """
    # It is imported here so that only the models that use it wait for it.
    from sklearn.manifold import Isomap

    def pixels(stored: Tensor) -> np.ndarray:
        return to_float(stored).flatten(1).numpy()

    sample = pixels(evenly_spaced(images))
    neighbours = min(NEIGHBOURS, len(sample) - 1)
    isomap = Isomap(n_neighbors=neighbours, n_components=count, eigen_solver="dense").fit(sample)
    chunks = images.split(chunk_size(*images.shape[1:3]))
    return torch.cat([torch.from_numpy(isomap.transform(pixels(each))).float() for each in chunks])


def kernel_alignment(features: Tensor, embedding: Tensor, weights: Tensor) -> Tensor:
    """Return the cosine between the centred kernel matrices √D K √D of two sets of rows.

    It is 1 if the one is the other rotated, shifted and scaled (Cortes, Mohri & Rostamizadeh 2012).
    """

    def kernel_matrix(rows: Tensor) -> Tensor:
        scaled = weights.sqrt()[:, None] * (rows - weighted_mean(rows, weights))
        return (scaled @ scaled.T).flatten()

    return cosine_similarity(kernel_matrix(features), kernel_matrix(embedding), dim=0)
