"""Gen-RKM on the views' features side by side, which sums their kernels.

The paper divides view v's features by √ηᵥ. Here each ηᵥ is 1, since the encoders learn their scale.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.genrkm.multiview.views import Labels, View, split_rows
from rkm.nn.convolutional import Architecture
from rkm.numerics.linalg import weighted_mean
from rkm.numerics.subspace import refined_basis
from rkm.training.trainable import initialising

DOUBLINGS = 8  # More recover fainter directions, and amplify their noise.
# When chunks are sized, a row counts as at least this wide, since the hidden layers are.
MIN_CHUNK_WIDTH = 1024


def completed(features: Tensor, basis: Tensor, given: Tensor) -> Tensor:
    """Return the least-squares coordinates (Q_OᵀQ_O)⁺Q_Oᵀφ_O, given only the features in O.

    features: (n, d), centred. basis: Q, (d, s), orthonormal. given: (d,), 1 in O and 0 elsewhere.

    Substituting the estimate for the missing features over and over sums the powers of
    B = I − Q_OᵀQ_O. Each squaring doubles the terms, with no solver to wait for. Stopping after
    2⁸ terms acts as a ridge: it leaves at the mean any direction of which O holds far less than
    1/2⁸.
    """
    known = basis * given[:, None]
    coordinates = features @ known
    power = torch.eye(basis.shape[1], device=basis.device) - known.T @ known
    for _ in range(DOUBLINGS):
        coordinates = coordinates + coordinates @ power
        power = power @ power
    return coordinates


class _Encoders(nn.ModuleList):
    """Maps packed rows to the features of all the views, side by side."""

    def __init__(self, views: Sequence[View], networks: Sequence[nn.Module]) -> None:
        super().__init__(networks)
        self.views = views

    def unpack(self, stored: Tensor) -> Iterator[Tensor]:
        """Return each view's batch, as its encoder takes it."""
        parts = split_rows(self.views, stored)
        return (view.prepare(part) for view, part in zip(self.views, parts, strict=True))

    def forward(self, stored: Tensor) -> Tensor:
        parts = zip(self, self.unpack(stored), strict=True)
        return torch.cat([encoder(batch) for encoder, batch in parts], 1)


class _Decoders(nn.ModuleList):
    """Maps those features to the decoded rows of all the views, side by side."""

    def __init__(self, views: Sequence[View], networks: Sequence[nn.Module]) -> None:
        super().__init__(networks)
        self.views = views

    def one(self, index: int, features: Tensor) -> Tensor:
        part = features.split([view.n_features for view in self.views], 1)[index]
        return self[index](part)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([self.one(index, features) for index in range(len(self))], 1)


class MultiView(GenRKM):
    """The model behind `MultiViewGenRKM`. Its batches are rows of packed bytes.

    Parameters
    ----------
    views
        The views, in the order in which a row holds their bytes.
    n_components
        The number of latent dimensions.
    seed
        The seed of the networks' first weights.
    """

    kind = "multiview"
    encoder: _Encoders
    decoder: _Decoders
    owners: Tensor  # (d,): the view that each feature belongs to
    subset_masks: Tensor  # (subsets, d): the features of each subset of views that training tries

    def __init__(self, views: Sequence[View], n_components: int, seed: int = 0) -> None:
        with initialising(seed):
            encoders, decoders = zip(*(view.networks() for view in views), strict=True)
        widths = torch.tensor([view.n_features for view in views])
        outputs = max(MIN_CHUNK_WIDTH, sum(view.n_outputs for view in views))
        architecture = Architecture(1, outputs, 1, (), n_components, int(widths.sum()))
        super().__init__(architecture, _Encoders(views, encoders), _Decoders(views, decoders))
        self.views = views
        self.register_buffer("owners", torch.repeat_interleave(widths), persistent=False)
        # Labels alone fix no more than a class's mean, so they are never the only evidence.
        informative = {index for index, view in enumerate(views) if not isinstance(view, Labels)}
        everything = range(len(views))
        self.inferable = [index for index in everything if informative - {index}]
        # Training tries each informative view alone, and all the views but each inferable one.
        subsets = {tuple(i == index for i in everything) for index in informative}
        subsets |= {tuple(i != index for i in everything) for index in self.inferable}
        masks = torch.stack([self.mask(subset) for subset in sorted(subsets)])
        self.register_buffer("subset_masks", masks, persistent=False)
        self.to(memory_format=torch.channels_last)

    @property
    def tracks(self) -> bool:
        """This model tracks its basis on any device, since the gradient passes through it."""
        return True

    def mask(self, given: Sequence[bool]) -> Tensor:
        """Return a vector of length d that is 1 at the features of the given views, and else 0."""
        return torch.tensor(given, device=self.owners.device)[self.owners].float()

    def prepare(self, stored: Tensor) -> Tensor:
        return stored

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Return Gen-RKM's loss, plus the error of the views as decoded from a subset of them.

        Without the second term, which the paper lacks, each decoder could rely on its own view's
        features, and nothing would make one view tell about another.
        """
        features = self.encoder(batch)
        centred = features - weighted_mean(features, weights)
        # Each half is inferred through the other's basis: its own would give the answer away.
        first, second = centred.tensor_split(2)
        first_weights, second_weights = weights.tensor_split(2)
        first_basis = self._refined(first, first_weights)
        second_basis = self._refined(second, second_weights)
        inferred = torch.cat(
            [self._from_subsets(first, second_basis), self._from_subsets(second, first_basis)]
        )

        basis = self._refined(centred, weights)
        self.tracked.copy_(basis.detach())
        losses, squares = self.errors(batch, self.decoder(centred @ basis @ basis.T))
        inputs = list(self.encoder.unpack(batch))
        for index in self.inferable:
            outputs = self.decoder.one(index, inferred)
            losses = losses + self.views[index].errors(inputs[index], outputs)[0]
        return {"loss": (weights * losses).mean(), "mse": weighted_mean(squares.detach(), weights)}

    def errors(self, batch: Tensor, reconstruction: Tensor) -> tuple[Tensor, Tensor]:
        outputs = reconstruction.split([view.n_outputs for view in self.views], 1)
        parts = zip(self.views, self.encoder.unpack(batch), outputs, strict=True)
        errors = [view.errors(given, decoded) for view, given, decoded in parts]
        losses, squares = zip(*errors, strict=True)
        return torch.stack(losses).sum(0), torch.stack(squares).mean(0)

    def encode_given(self, stored: Tensor, given: Sequence[bool]) -> Tensor:
        """Return codes from some of the views. With all of them, this is eq. 8."""
        return self.codes_given(self.encoder(stored), given)

    def codes_given(self, features: Tensor, given: Sequence[bool]) -> Tensor:
        """Return codes from the features of the given views. Those of the others are ignored."""
        lengths = self.eigenvalues.sqrt()
        basis = self.interconnection / lengths
        return completed(features - self.mean, basis, self.mask(given)) / lengths

    def decode_view(self, index: int, codes: Tensor) -> Tensor:
        return self.decoder.one(index, self.subspace.lift(codes))

    def _refined(self, centred: Tensor, weights: Tensor) -> Tensor:
        """Return the tracked basis after one iteration on these rows, with its gradient.

        Held constant, it would reward a view for growing, although the next basis undoes the
        gain. The features of images then swamp those of labels.
        """
        device = "cpu" if centred.device.type == "mps" else centred.device  # MPS has no float64.
        basis = refined_basis(self.tracked.to(device), centred.to(device), weights.to(device))
        return basis.float().to(centred.device)

    def _from_subsets(self, centred: Tensor, basis: Tensor) -> Tensor:
        """Estimate all the features of each row from those of one subset of the views.

        The subsets share the rows. Batches are shuffled, so over time a row meets every subset.
        """
        shares = zip(centred.tensor_split(len(self.subset_masks)), self.subset_masks, strict=True)
        return torch.cat([completed(rows, basis, given) for rows, given in shares]) @ basis.T
