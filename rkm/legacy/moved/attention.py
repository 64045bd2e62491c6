"""Users' pickles of whole torch models look for the attention layer in this module."""

from rkm.nn.attention import PrimalAttention

__all__ = ["PrimalAttention"]
