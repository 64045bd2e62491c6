"""What a model file of an earlier release lacks, filled in so that it answers as it did then."""

from dataclasses import replace
from typing import Any

import torch

from rkm.genrkm.trained import Trained
from rkm.io.formats.samples import FULL


def upgraded(trained: Trained, extras: dict[str, Any]) -> tuple[Trained, dict[str, Any]]:
    """Return a loaded model and its extras, with what an earlier release did not store.

    A model without a bit depth read 16-bit files at their full range. A detector without `counts`
    took each cluster of its images for a group, however few images it had. A model without
    `doubts` has no record of its fit's warnings, and its report measures `detail_kept` anew.
    """
    detector = trained.detector or {}
    if "shares" in detector and "counts" not in detector:
        detector = detector | {"counts": torch.full_like(detector["shares"], torch.inf)}
    defaults = {"bit_depth": FULL, "doubts": [], "detail_kept": None}
    return replace(trained, detector=detector), defaults | extras
