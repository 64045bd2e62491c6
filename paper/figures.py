"""The paper's five figures, drawn from the runs of the first seed."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from paper.plan import MAIN, PLANE
from paper.records import EXCERPT, Record
from rkm.experiments.figures import by_axis, code_maps, code_pairs, image_panels, in_rows
from stages.figures import Excerpt
from stages.support.schema import FACTOR_SETS

Excerpts = dict[str, Excerpt]  # by data set
MAX_AXES = 5


class PlannedFigure(NamedTuple):
    draw: Callable[[Excerpts], Figure]
    excerpts: Excerpts  # empty if no run gives what the figure needs
    needs: str


def plan_figures(records: list[Record]) -> list[PlannedFigure]:
    """Return Figures 1 to 5, each with the runs that it shows."""
    mains = first_excerpts(records, MAIN)
    planes = first_excerpts(records, PLANE)
    with_factors = {name: run for name, run in mains.items() if name in FACTOR_SETS}
    coloured: Excerpts = {name: mains[name] for name in ("shapes3d", "rooms") if name in mains}
    return [
        PlannedFigure(latent_planes, planes, "the run with two latent dimensions"),
        PlannedFigure(samples, mains, "a run of the first seed"),
        PlannedFigure(denoising, mains, "a run of the first seed"),
        PlannedFigure(weighted_codes, coloured, "a run of the first seed on shapes3d or rooms"),
        PlannedFigure(traversals, with_factors or mains, "a run of the first seed"),
    ]


def first_excerpts(records: list[Record], variant: str) -> Excerpts:
    """Load each data set's first excerpt. Runs gathered from several machines may have more."""
    paths: dict[str, Path] = {}
    for record in records:
        path = record.folder / EXCERPT
        if record.run.variant == variant and not record.error and path.exists():
            paths.setdefault(record.run.dataset, path)
    return {dataset: Excerpt.load(path) for dataset, path in paths.items()}


def latent_planes(runs: Excerpts) -> Figure:
    name, run = next(iter(runs.items()))
    codes = run.by_label("codes", ("vae", "gen_rkm", "robust"))
    return code_maps(f"Figure 1. Two-dimensional codes of contaminated {name}", codes, run["mask"])


def samples(runs: Excerpts) -> Figure:
    panels = {}
    for name, run in runs.items():
        by_method = run.by_label("samples")
        panels[name] = {label: in_rows(images[:16], 8) for label, images in by_method.items()}
    return image_panels("Figure 2. Random samples", panels, _panels_across(runs))


def denoising(runs: Excerpts) -> Figure:
    panels = {name: run.denoising_rows() for name, run in runs.items()}
    return image_panels("Figure 3. Denoising of test images", panels, _panels_across(runs))


def weighted_codes(runs: Excerpts) -> Figure:
    name, run = next(iter(runs.items()))
    codes = {
        "Gen-RKM: codes without weights": run["gen_rkm.codes"],
        "Robust: each code times its weight, which puts flagged images at the origin": (
            run["robust.codes"] * run["robust.weights"][:, None]
        ),
    }
    return code_pairs(f"Figure 4. Codes of the training images of {name}", codes, run["mask"])


def traversals(runs: Excerpts) -> Figure:
    panels = {}
    for name, run in runs.items():
        for label, paths in run.by_label("traversals", ("beta_vae", "gen_rkm", "robust")).items():
            panels[f"{label} on {name}"] = by_axis(paths[:MAX_AXES])
    return image_panels("Figure 5. Traversals along the latent axes", panels)


def _panels_across(runs: Excerpts) -> int:
    return 2 if len(runs) == 4 else 3
