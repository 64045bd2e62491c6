"""The figures that the stage `evaluate` draws, and the excerpt of a run that they show."""

import csv
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from rkm.experiments.figures import (
    by_axis,
    code_maps,
    comparison,
    image_panels,
    in_rows,
    learning_curves,
    save_figure,
)
from rkm.utils.atomic import atomic_path
from stages.support import files

LABELS = {"vae": "VAE", "beta_vae": "β-VAE", "gen_rkm": "Gen-RKM", "robust": "Robust"}
SHOWN_SAMPLES, SHOWN_DENOISED = 36, 8


@dataclass(frozen=True)
class Excerpt:
    """The few arrays of a run that figures need. `make paper` keeps them to draw its own.

    They are named `mask`, `clean`, `noisy` and `device`, and `<method>.<array>` for each method.
    """

    arrays: dict[str, np.ndarray]

    @classmethod
    def of_workspace(cls, truth: np.ndarray) -> Self:
        """Gather the excerpt from the stages' outputs. `truth` is the mask of the outliers."""
        with np.load(files.TEST_IMAGES) as test:
            held_out = np.flatnonzero(test["held_out"])
            rows = held_out[:SHOWN_DENOISED] if len(held_out) else slice(SHOWN_DENOISED)
            arrays = {"mask": truth, "clean": test["clean"][rows], "noisy": test["noisy"][rows]}
        for method in files.METHODS:
            with np.load(files.generated(method)) as output:
                arrays["device"] = output["device"]
                # A slice would keep the whole array in memory, so each is copied.
                arrays[f"{method}.samples"] = output["samples"][0, :SHOWN_SAMPLES].copy()
                arrays[f"{method}.denoised"] = output["denoised"][rows].copy()
                for name in ("codes", "weights", "traversals"):
                    arrays[f"{method}.{name}"] = output[name]
            arrays[f"{method}.training_curve"] = read_curve(files.loss_curve(method))
            arrays[f"{method}.held_out_curve"] = read_curve(files.held_out_curve(method))
        return cls(arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(dict(arrays))

    def save(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            np.savez_compressed(scratch, **self.arrays)  # type: ignore[arg-type]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def by_label(
        self, name: str, methods: tuple[str, ...] = files.METHODS
    ) -> dict[str, np.ndarray]:
        """Return each method's array of this name, under the method's label in figures."""
        return {LABELS[method]: self[f"{method}.{name}"] for method in methods}

    def denoising_rows(self) -> dict[str, np.ndarray]:
        rows = {"clean": self["clean"], "noisy": self["noisy"]} | self.by_label("denoised")
        return {label: images[None] for label, images in rows.items()}


def read_curve(path: Path) -> np.ndarray:
    """Return a row of the epoch and the mean squared error for each line of the file."""
    with path.open(newline="") as file:
        points = [(row["epoch"], row.get("mse", "nan")) for row in csv.DictReader(file)]
    return np.array(points, float).reshape(-1, 2)


def draw_figures(excerpt: Excerpt, dataset: str) -> None:
    """Write each of the run's figures as PNG and as PDF, and an overview."""
    samples = excerpt.by_label("samples")
    grids = {label: in_rows(images, 12) for label, images in samples.items()}
    paths = {label: by_axis(images) for label, images in excerpt.by_label("traversals").items()}
    codes = excerpt.by_label("codes")
    curves = excerpt.by_label("training_curve"), excerpt.by_label("held_out_curve")
    figures = {
        "latent": code_maps(codes, excerpt["mask"]),
        "samples": image_panels({"": grids}),
        "denoising": image_panels({"": excerpt.denoising_rows()}),
        "traversals": image_panels(paths, 2),
        "curves": learning_curves(*curves),
    }
    for name, figure in figures.items():
        save_figure(figure, files.FIGURES / f"{name}.png")
        save_figure(figure, files.PDF_FIGURES / f"{name}.pdf")

    # The overview is kept in Git, so it must show none of a user's own images.
    if dataset == "folder":
        with atomic_path(files.OVERVIEW) as scratch:
            shutil.copyfile(files.FIGURES / "samples.png", scratch)
    else:
        denoised = excerpt.by_label("denoised")
        overview = comparison(samples, denoised, excerpt["clean"], excerpt["noisy"])
        save_figure(overview, files.OVERVIEW)
