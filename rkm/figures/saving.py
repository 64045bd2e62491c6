"""Figures to files."""

from pathlib import Path

from matplotlib.figure import Figure

from rkm.runtime.atomic import atomic_path

DPI = 110


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as scratch:
        # Without the version stamp, the same pixels give the same bytes.
        figure.savefig(scratch, dpi=DPI, metadata={"Software": None})
