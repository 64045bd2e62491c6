"""The paper's five figures, drawn from the runs of the first seed and setting.

Each keeps the arrays that it shows in a file of its own, which goes into Git. So a clone can draw
it again, without the runs.
"""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self
from zipfile import BadZipFile

import numpy as np
from matplotlib.figure import Figure

from paper.plan import MAIN, PLANE
from paper.records import EXCERPT, Record
from rkm.experiments.figures import by_axis, code_maps, code_pairs, image_panels, in_rows
from rkm.utils.errors import RKMError
from stages.figures import Excerpt
from stages.support.schema import FACTOR_SETS

Excerpts = dict[str, Excerpt]  # by data set
MAX_AXES = 5


class Kind(NamedTuple):
    caption: str
    draw: Callable[[Excerpts], Figure]
    arrays: tuple[str, ...]  # how the names of those that it shows end
    needs: str


class FigureData(NamedTuple):
    """All that is needed to draw one figure."""

    number: int
    setting: str
    excerpts: Excerpts  # empty if no run gives what the figure needs

    @property
    def kind(self) -> Kind:
        return KINDS[self.number]

    @property
    def caption(self) -> str:
        setting = f", with {self.setting}" if self.setting else ""
        return f"Figure {self.number}. {self.kind.caption}, on {', '.join(self.excerpts)}{setting}."

    def draw(self) -> Figure:
        return self.kind.draw(self.excerpts)

    def save(self, path: Path) -> None:
        arrays = {"number": np.array(self.number), "setting": np.array(self.setting)}
        for dataset, excerpt in self.excerpts.items():
            shown = (name for name in excerpt.arrays if name.endswith(self.kind.arrays))
            arrays |= {f"{dataset}/{name}": excerpt[name] for name in shown}
        Excerpt(arrays).save(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            arrays = Excerpt.load(path).arrays
            number, setting = int(arrays.pop("number")), str(arrays.pop("setting"))
        except (ValueError, KeyError, EOFError, BadZipFile) as error:
            raise RKMError(
                f"{path} is damaged ({error}). Restore it from Git, or remove it."
            ) from error
        excerpts: Excerpts = {}
        for key, array in arrays.items():
            dataset, _, name = key.partition("/")
            excerpts.setdefault(dataset, Excerpt({})).arrays[name] = array
        return cls(number, setting, excerpts)


def plan_figures(records: list[Record]) -> list[FigureData]:
    """Return Figures 1 to 5, each with the runs that it shows."""
    firsts: dict[str, str | None] = {}  # each data set's first setting
    records = [
        r for r in records if firsts.setdefault(r.run.dataset, r.run.setting) == r.run.setting
    ]
    setting = "; ".join(dict.fromkeys(filter(None, firsts.values())))
    mains = first_excerpts(records, MAIN)
    planes = dict(islice(first_excerpts(records, PLANE).items(), 1))
    with_factors = {name: run for name, run in mains.items() if name in FACTOR_SETS}
    coloured: Excerpts = {name: mains[name] for name in ("shapes3d", "rooms") if name in mains}
    shown = planes, mains, mains, dict(islice(coloured.items(), 1)), with_factors or mains
    return [FigureData(number, setting, runs) for number, runs in zip(KINDS, shown, strict=True)]


def first_excerpts(records: list[Record], variant: str) -> Excerpts:
    """Load each data set's first excerpt. Runs gathered from several machines may have more."""
    paths: dict[str, Path] = {}
    for record in records:
        path = record.folder / EXCERPT
        if record.run.variant == variant and not record.error and path.exists():
            paths.setdefault(record.run.dataset, path)
    return {dataset: Excerpt.load(path) for dataset, path in paths.items()}


def latent_planes(runs: Excerpts) -> Figure:
    (run,) = runs.values()
    codes = run.by_label("codes", ("vae", "gen_rkm", "robust"))
    return code_maps(codes, run["mask"])


def samples(runs: Excerpts) -> Figure:
    panels = {}
    for name, run in runs.items():
        by_method = run.by_label("samples")
        panels[name] = {label: in_rows(images[:16], 8) for label, images in by_method.items()}
    return image_panels(panels, _panels_across(runs))


def denoising(runs: Excerpts) -> Figure:
    panels = {name: run.denoising_rows() for name, run in runs.items()}
    return image_panels(panels, _panels_across(runs))


def weighted_codes(runs: Excerpts) -> Figure:
    (run,) = runs.values()
    codes = {
        "Gen-RKM: codes without weights": run["gen_rkm.codes"],
        "Robust: each code times its weight, which puts flagged images at the origin": (
            run["robust.codes"] * run["robust.weights"][:, None]
        ),
    }
    return code_pairs(codes, run["mask"])


def traversals(runs: Excerpts) -> Figure:
    panels = {}
    for name, run in runs.items():
        for label, paths in run.by_label("traversals", ("beta_vae", "gen_rkm", "robust")).items():
            panels[f"{label} on {name}"] = by_axis(paths[:MAX_AXES])
    return image_panels(panels)


def _panels_across(runs: Excerpts) -> int:
    return 2 if len(runs) == 4 else 3


FIRST_SEED = "a run of the first seed"
KINDS = {
    1: Kind(
        "Two-dimensional codes of the contaminated training images",
        latent_planes,
        ("codes", "mask"),
        "the run with two latent dimensions",
    ),
    2: Kind("Random samples", samples, ("samples",), FIRST_SEED),
    3: Kind("Denoising of test images", denoising, ("clean", "noisy", "denoised"), FIRST_SEED),
    4: Kind(
        "Codes of the training images",
        weighted_codes,
        ("codes", "weights", "mask"),
        f"{FIRST_SEED} on shapes3d or rooms",
    ),
    5: Kind("Traversals along the latent axes", traversals, ("traversals",), FIRST_SEED),
}
