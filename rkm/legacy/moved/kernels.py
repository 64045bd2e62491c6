"""Users' pickles of the machines look for the kernel's class in this module."""

from rkm.numerics.kernels import Kernel

__all__ = ["Kernel"]
