"""The paper's five figures, from the runs of the first seed."""

from collections.abc import Callable, Iterable
from pathlib import Path

from matplotlib.figure import Figure

from paper.outputs import check_absent, own_figures
from paper.plan import MAIN, PLANE
from paper.records import EXCERPT, Record
from rkm.genrkm.figures import by_axis, code_maps, code_pairs, image_panels, in_rows, save_figure
from stages.support.excerpt import Excerpt
from stages.support.schema import FACTOR_SETS

Runs = dict[str, Excerpt]  # by data set
MAX_AXES = 5


def latent_planes(runs: Runs) -> Figure:
    name, run = next(iter(runs.items()))
    codes = run.by_label("codes", ("vae", "gen_rkm", "robust"))
    return code_maps(f"Figure 1. Two-dimensional codes of contaminated {name}", codes, run["mask"])


def samples(runs: Runs) -> Figure:
    panels = {
        name: {label: in_rows(x[:16], 8) for label, x in run.by_label("samples").items()}
        for name, run in runs.items()
    }
    return image_panels("Figure 2. Random samples", panels, _across(runs))


def denoising(runs: Runs) -> Figure:
    panels = {name: run.denoising_rows() for name, run in runs.items()}
    return image_panels("Figure 3. Denoising of test images", panels, _across(runs))


def weighted_codes(runs: Runs) -> Figure:
    name, run = next(iter(runs.items()))
    codes = {
        "Gen-RKM: codes without weights": run["gen_rkm.codes"],
        "Robust: each code times its weight, which puts flagged images at the origin": (
            run["robust.codes"] * run["robust.weights"][:, None]
        ),
    }
    return code_pairs(f"Figure 4. Codes of the training images of {name}", codes, run["mask"])


def traversals(runs: Runs) -> Figure:
    panels = {
        f"{label} on {name}": by_axis(paths[:MAX_AXES])
        for name, run in runs.items()
        for label, paths in run.by_label("traversals", ("beta_vae", "gen_rkm", "robust")).items()
    }
    return image_panels("Figure 5. Traversals along the latent axes", panels)


def draw_figures(records: list[Record], folder: Path, keep: bool = False) -> list[str]:
    """Write figure1.png to figure5.png, and return for each a link or why it is missing.

    With `keep` the earlier ones stay, and the new ones have their data sets' names added.
    """
    mains = _excerpts(records, MAIN)
    with_factors = {name: run for name, run in mains.items() if name in FACTOR_SETS}
    coloured: Runs = {name: mains[name] for name in ("shapes3d", "rooms") if name in mains}
    wanted: list[tuple[Callable[[Runs], Figure], Runs, str]] = [
        (latent_planes, _excerpts(records, PLANE), "the run with two latent dimensions"),
        (samples, mains, "a run of the first seed"),
        (denoising, mains, "a run of the first seed"),
        (weighted_codes, coloured, "a run of the first seed on shapes3d or rooms"),
        (traversals, with_factors or mains, "a run of the first seed"),
    ]
    planned, missing, earlier = {}, [], own_figures(folder)
    kept = earlier if keep else set()
    for number, (draw, runs, need) in enumerate(wanted, 1):
        if runs:
            name = "-".join([f"figure{number}", *(runs if keep else ())])
            planned[folder / f"{name}.png"] = draw, runs
        elif not any(path.name.startswith(f"figure{number}") for path in kept):
            missing.append(f"Figure {number} is not drawn: it needs {need}.")
    for path in planned.keys() - earlier:
        check_absent(path)
    for path in earlier - kept:
        path.unlink()
    for path, (draw, runs) in planned.items():
        save_figure(draw(runs), path)
    return figure_links(kept | planned.keys()) + missing


def figure_links(paths: Iterable[Path]) -> list[str]:
    ordered = sorted(paths, key=lambda path: path.stem)
    return [f"![Figure {path.stem[6]}]({path.name})" for path in ordered]


def _excerpts(records: list[Record], variant: str) -> Runs:
    """Each data set's first; gathered folders may hold one from each machine."""
    paths: dict[str, Path] = {}
    for record in records:
        path = record.folder / EXCERPT
        if record.cell.variant == variant and not record.error and path.exists():
            paths.setdefault(record.cell.dataset, path)
    return {dataset: Excerpt.load(path) for dataset, path in paths.items()}


def _across(runs: Runs) -> int:
    return 2 if len(runs) == 4 else 3
