"""Gen-RKM on the views' features side by side, which sums their kernels.

The paper divides view v's features by √ηᵥ. Here each ηᵥ is 1, since the encoders learn their scale.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.genrkm.multiview.views import Labels, View
from rkm.nn.convolutional import Architecture
from rkm.numerics.linalg import weighted_mean
from rkm.numerics.subspace import refined_basis
from rkm.training.trainable import initialising

DOUBLINGS = 8  # more recover fainter directions, and amplify their noise
MIN_CHUNK_WIDTH = 1024  # a narrow row still passes through layers about this wide


def completed(features: Tensor, basis: Tensor, given: Tensor) -> Tensor:
    """The least-squares coordinates (Q_OᵀQ_O)⁺Q_Oᵀφ_O of rows of which only features O are known.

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
        coordinates, power = coordinates + coordinates @ power, power @ power
    return coordinates


class _Encoders(nn.ModuleList):
    def __init__(self, views: Sequence[View], networks: Sequence[nn.Module]) -> None:
        super().__init__(networks)
        self.views = views

    def unpack(self, stored: Tensor) -> Iterator[Tensor]:
        parts = stored.split([view.n_bytes for view in self.views], 1)
        return (view.prepare(part) for view, part in zip(self.views, parts, strict=True))

    def forward(self, stored: Tensor) -> Tensor:
        parts = zip(self, self.unpack(stored), strict=True)
        return torch.cat([encoder(batch) for encoder, batch in parts], 1)


class _Decoders(nn.ModuleList):
    def __init__(self, views: Sequence[View], networks: Sequence[nn.Module]) -> None:
        super().__init__(networks)
        self.views = views

    def one(self, index: int, features: Tensor) -> Tensor:
        part = features.split([view.n_features for view in self.views], 1)[index]
        return self[index](part)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([self.one(index, features) for index in range(len(self))], 1)


class MultiView(GenRKM):
    """A `batch` is the packed bytes, which each view unpacks. Decoded rows lie side by side too."""

    kind = "multiview"
    encoder: _Encoders
    decoder: _Decoders
    owners: Tensor  # (d,), each feature's view
    rehearsed: Tensor  # (subsets, d), the features given in each subset of views in training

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
        rich = {index for index, view in enumerate(views) if not isinstance(view, Labels)}
        everything = range(len(views))
        self.inferable = [index for index in everything if rich - {index}]
        subsets = {tuple(i == index for i in everything) for index in rich}
        subsets |= {tuple(i != index for i in everything) for index in self.inferable}
        masks = torch.stack([self.mask(subset) for subset in sorted(subsets)])
        self.register_buffer("rehearsed", masks, persistent=False)
        self.to(memory_format=torch.channels_last)

    @property
    def tracks(self) -> bool:
        return True

    def mask(self, given: Sequence[bool]) -> Tensor:
        """(d,): 1 at the features of the given views."""
        return torch.tensor(given, device=self.owners.device)[self.owners].float()

    def prepare(self, stored: Tensor) -> Tensor:
        return stored

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Gen-RKM's loss, plus the error of the views as decoded from a subset of them.

        Without the second term, which the paper lacks, each decoder could rely on its own view's
        features, and nothing would make one view tell about another.
        """
        features = self.encoder(batch)
        centred = features - weighted_mean(features, weights)
        # Each half is inferred through the other's basis: its own would give the answer away.
        halves = centred.tensor_split(2)
        bases = list(map(self._refined, halves, weights.tensor_split(2)))
        inferred = torch.cat(list(map(self._rehearse, halves, reversed(bases))))
        basis = self._refined(centred, weights)
        self.tracked.copy_(basis.detach())
        losses, squares = self.errors(batch, self.decoder(centred @ basis @ basis.T))
        inputs = list(self.encoder.unpack(batch))
        for index in self.inferable:
            outputs = self.decoder.one(index, inferred)
            losses = losses + self.views[index].errors(inputs[index], outputs)[0]
        return {"loss": (weights * losses).mean(), "mse": weighted_mean(squares.detach(), weights)}

    def errors(self, batch: Tensor, reconstruction: Tensor) -> tuple[Tensor, Tensor]:
        parts = zip(self.views, self.encoder.unpack(batch), self.split(reconstruction), strict=True)
        losses, squares = zip(*(view.errors(*pair) for view, *pair in parts), strict=True)
        return torch.stack(losses).sum(0), torch.stack(squares).mean(0)

    def split(self, decoded: Tensor) -> Sequence[Tensor]:
        return decoded.split([view.n_outputs for view in self.views], 1)

    def classes(self, stored: Tensor) -> Tensor:
        """(n, label views): each label's number."""
        parts = zip(self.views, stored.split([view.n_bytes for view in self.views], 1), strict=True)
        columns = [view.prepare(part)[:, None] for view, part in parts if isinstance(view, Labels)]
        return torch.cat([stored[:, :0].long(), *columns], 1)

    def encode_given(self, stored: Tensor, given: Sequence[bool]) -> Tensor:
        """Codes from some of the views. With all of them, this is eq. 8."""
        lengths = self.eigenvalues.sqrt()
        basis = self.interconnection / lengths
        return completed(self.encoder(stored) - self.mean, basis, self.mask(given)) / lengths

    def decode_view(self, index: int, codes: Tensor) -> Tensor:
        return self.decoder.one(index, self.subspace.lift(codes))

    def _refined(self, centred: Tensor, weights: Tensor) -> Tensor:
        """The tracked basis after one iteration on these rows, with its gradient.

        Held constant, it would reward a view for growing, although the next basis undoes the
        gain. The features of images then swamp those of labels.
        """
        parts = self.tracked, centred, weights
        device = "cpu" if centred.device.type == "mps" else centred.device  # for float64
        basis = refined_basis(*(part.to(device) for part in parts))
        return basis.float().to(centred.device)

    def _rehearse(self, centred: Tensor, basis: Tensor) -> Tensor:
        """All features from those of a subset of views. Rows are shuffled, so each meets all."""
        shares = zip(centred.tensor_split(len(self.rehearsed)), self.rehearsed, strict=True)
        return torch.cat([completed(rows, basis, given) for rows, given in shares]) @ basis.T
