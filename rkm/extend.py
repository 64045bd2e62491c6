"""All that your own scheme, model, corruption or metric imports. docs/extending.md has examples.

A plug-in is one file in a folder of your own project, `plugins/<group>/<name>.py`. The pipeline
reads that folder by itself. Elsewhere, choose it with `use_plugins` or the variable RKM_PLUGINS.
"""

from rkm.experiments.metrics.results import Results
from rkm.genrkm.models.base import Model
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.genrkm.outliers.base import Evidence, Sample, Scorer, Weighting
from rkm.genrkm.outliers.profile import ProfileScheme
from rkm.genrkm.outliers.statistics import Meaning
from rkm.utils.plugins import use_plugins

__all__ = [
    "Evidence",
    "GenRKM",
    "Meaning",
    "Model",
    "ProfileScheme",
    "Results",
    "Sample",
    "Scorer",
    "Weighting",
    "use_plugins",
]
