"""Every way to damage an image on purpose. `CORRUPTIONS` lists them by family and name."""

from rkm.corruptions import arrays, crops, photos  # noqa: F401  (they fill the registry)
from rkm.corruptions.registry import CORRUPTIONS, HARMLESS, Corruption

__all__ = ["CORRUPTIONS", "HARMLESS", "Corruption"]
