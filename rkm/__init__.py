"""Learn from dirty images with robust generative restricted kernel machines.

The public names are those in `__all__` here, in `rkm.machines` and in `rkm.extend`. All other
modules are internal.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rkm.experiments.diagnosis import check_device, describe_installation
    from rkm.genrkm.estimator import RobustGenRKM
    from rkm.genrkm.multiview.estimator import MultiViewGenRKM
    from rkm.io.sources import as_image_set
    from rkm.nn.attention import PrimalAttention
    from rkm.repair.repairer import Repairer
    from rkm.review.export.exporting import export_clean_set
    from rkm.review.export.summary import ExportSummary, IncompleteExportError
    from rkm.review.page.server import serve_review
    from rkm.review.report.reporting import report_scan
    from rkm.scan.scanner import Scanner

__all__ = [
    "ExportSummary",
    "IncompleteExportError",
    "MultiViewGenRKM",
    "PrimalAttention",
    "Repairer",
    "RobustGenRKM",
    "Scanner",
    "as_image_set",
    "check_device",
    "describe_installation",
    "export_clean_set",
    "report_scan",
    "serve_review",
]
_MODULES = {
    "ExportSummary": "review.export.summary",
    "IncompleteExportError": "review.export.summary",
    "MultiViewGenRKM": "genrkm.multiview.estimator",
    "PrimalAttention": "nn.attention",
    "Repairer": "repair.repairer",
    "RobustGenRKM": "genrkm.estimator",
    "Scanner": "scan.scanner",
    "as_image_set": "io.sources",
    "check_device": "experiments.diagnosis",
    "describe_installation": "experiments.diagnosis",
    "export_clean_set": "review.export.exporting",
    "report_scan": "review.report.reporting",
    "serve_review": "review.page.server",
}
__path__.append(str(Path(__file__).parent / "legacy" / "moved"))  # for users' pickles


def __getattr__(name: str) -> Any:
    # Loaded on first use, or `rkm --help` would wait for torch and every pipeline stage would
    # depend on every module.
    if name in __all__:
        return getattr(import_module(f"rkm.{_MODULES[name]}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("rkm")
    raise AttributeError(f"module 'rkm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
