"""Primal-Attention (Chen, Tao, Tonin & Suykens 2023): self-attention as a kernel SVD."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from rkm.utils.errors import RKMError
from rkm.utils.parameters import COUNT, optional

NORM_FLOOR = 1e-6  # torch's default of 1e-12 is zero in half precision.


class PrimalAttention(nn.Module):
    """Multi-head self-attention in time and memory linear in the length of the sequence.

    Each head gives token i the scores eᵢ = W_eᵀFφ_q(xᵢ) and rᵢ = W_rᵀFφ_k(xᵢ), where φ_q and φ_k
    are projections scaled to unit length. The output is a linear map of all the heads' scores.
    Where they are the singular vectors of the kernel K = Φ_q FᵀF Φ_kᵀ, which is never built,

        J = ½ Σ eᵢᵀΛeᵢ + ½ Σ rᵢᵀΛrᵢ − tr(W_eᵀW_r)

    is zero. Add a multiple of each layer's J² to the loss. The layer is not causal.

    Parameters
    ----------
    embed_dim
        The width of a token, in and out.
    num_heads
        The number of heads, which must divide `embed_dim`.
    rank
        Singular directions per head. None takes the most that the kernel can have.
    n_landmarks
        F is a projection of this many evenly spaced tokens of the sequence, and only these reach
        the other tokens. None gives the data-independent form, F = I, in which tokens do not mix at
        all.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        *,
        rank: int | None = None,
        n_landmarks: int | None = 16,
    ) -> None:
        super().__init__()
        rank = _checked_rank(embed_dim, num_heads, rank, n_landmarks)
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.rank = rank
        self.n_landmarks = n_landmarks
        self._query_key = nn.Linear(embed_dim, 2 * embed_dim)
        self._landmark = nn.Linear(embed_dim, embed_dim) if n_landmarks else None
        rows = n_landmarks or embed_dim // num_heads
        # These are W_e and W_r, one after the other.
        self._directions = nn.Parameter(torch.randn(2, num_heads, rows, rank) / rows**0.5)
        self._raw_lambda = nn.Parameter(torch.zeros(num_heads, rank))  # Λ is its softplus.
        self._output = nn.Linear(2 * num_heads * rank, embed_dim)

    def forward(self, x: Tensor, key_padding_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the output, shaped like `x`, and J as a mean over the heads and the sequences.

        x: (batch, length, embed_dim). key_padding_mask: bool (batch, length), True at padding.
        Padding may lie anywhere and hold anything. Its output is zero, and a sequence of padding
        alone does not count in J.
        """
        self._check(x, key_padding_mask)
        padding = key_padding_mask
        if padding is None:
            padding = x.new_zeros(x.shape[:2], dtype=torch.bool)
        else:
            x = x.masked_fill(padding[..., None], 0)  # Multiplying would let NaN through.

        # The axes are batch, token, side (e: query or key), head, feature, landmark (n), rank (s).
        features = self._query_key(x).unflatten(-1, (2, self.num_heads, -1))
        features = normalize(features, dim=-1, eps=NORM_FLOOR)
        if self._landmark is None:
            scores = torch.einsum("btehf,ehfs->btehs", features, self._directions)
        else:
            landmarks = self._landmark(_evenly_spaced(x, padding, self._directions.shape[2]))
            landmarks = landmarks.unflatten(-1, (self.num_heads, -1))
            directions = torch.einsum("bnhf,ehns->behfs", landmarks, self._directions)
            scores = torch.einsum("btehf,behfs->btehs", features, directions)
        scores = scores.flatten(2).masked_fill(padding[..., None], 0)
        output = self._output(scores).masked_fill(padding[..., None], 0)
        return output, self._objective(scores, padding)

    def extra_repr(self) -> str:
        return f"num_heads={self.num_heads}, rank={self.rank}, n_landmarks={self.n_landmarks}"

    def _objective(self, scores: Tensor, padding: Tensor) -> Tensor:
        # A sum over a long sequence overflows half precision.
        dtype = torch.promote_types(scores.dtype, torch.float32)
        squares = scores.to(dtype).square().sum((0, 1)).view(2, self.num_heads, self.rank)
        energy = (squares * softplus(self._raw_lambda)).sum() / 2
        left, right = self._directions.to(dtype)
        sequences = (~padding).any(1).sum()
        total = energy - sequences * (left * right).sum()
        return total / (sequences.clamp(min=1) * self.num_heads)

    def _check(self, x: Tensor, mask: Tensor | None) -> None:
        if x.ndim != 3 or x.shape[2] != self.embed_dim or not x.shape[1]:
            raise RKMError(
                f"Expected tokens of shape (batch, length, {self.embed_dim}) with a length of 1 or "
                f"more, but got {tuple(x.shape)}. Wrap a single sequence as x[None]."
            )
        if mask is not None and (mask.dtype != torch.bool or mask.shape != x.shape[:2]):
            raise RKMError(
                f"key_padding_mask must be bool of shape {tuple(x.shape[:2])}, True at padding, "
                f"but is {mask.dtype} of shape {tuple(mask.shape)}. This is self-attention: call "
                "layer(x, key_padding_mask), with no separate keys or values."
            )


def _evenly_spaced(x: Tensor, padding: Tensor, count: int) -> Tensor:
    """Return the real token in the middle of each of `count` equal stretches of each sequence.

    A sequence with fewer real tokens than that gives some of them more than once.
    """
    seen = (~padding).cumsum(1)
    ranks = (2 * torch.arange(count, device=x.device) + 1) * seen[:, -1:] // (2 * count)
    positions = torch.searchsorted(seen, ranks + 1).clamp(max=x.shape[1] - 1)
    return x.gather(1, positions[..., None].expand(-1, -1, x.shape[2]))


def _checked_rank(embed_dim: int, num_heads: int, rank: int | None, n_landmarks: int | None) -> int:
    """Check the layer's arguments, and return the rank to use."""
    COUNT.check("embed_dim", embed_dim)
    COUNT.check("num_heads", num_heads)
    optional(COUNT).check("rank", rank)
    optional(COUNT).check("n_landmarks", n_landmarks)
    if embed_dim % num_heads:
        raise RKMError(
            f"embed_dim={embed_dim} does not split into num_heads={num_heads} equal parts. "
            "Make it a multiple."
        )
    most = min(embed_dim // num_heads, n_landmarks or embed_dim)
    if rank is not None and rank > most:
        raise RKMError(
            f"rank={rank} is more than the kernel's, which is {most}: the lesser of a head's "
            "width and n_landmarks. Lower it."
        )
    return rank or most
