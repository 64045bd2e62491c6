"""Robust generative restricted kernel machines.

The modules of this package are internal: the README lists the interfaces that stay stable.
Import nothing here eagerly, or every pipeline stage will depend on it.
"""
