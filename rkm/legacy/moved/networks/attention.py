"""Where users' pickles of whole torch models look for the attention layer."""

from rkm.nn.attention import PrimalAttention

__all__ = ["PrimalAttention"]
