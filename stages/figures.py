"""The figures that the stage `evaluate` draws, and the excerpt of a run that they show."""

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


def draw_figures(excerpt: Excerpt, dataset: str) -> None:
    """Write the latent map, the samples, the denoising rows, the traversals and an overview."""
    samples = excerpt.by_label("samples")
    grids = {label: in_rows(images, 12) for label, images in samples.items()}
    paths = {label: by_axis(images) for label, images in excerpt.by_label("traversals").items()}
    codes = excerpt.by_label("codes")
    figures = {
        "latent": code_maps(f"Codes of the training images of {dataset}", codes, excerpt["mask"]),
        "samples": image_panels("Random samples", {dataset: grids}),
        "denoising": image_panels("Denoising of test images", {dataset: excerpt.denoising_rows()}),
        "traversals": image_panels(f"Traversals along each latent axis on {dataset}", paths, 2),
    }
    for name, figure in figures.items():
        save_figure(figure, files.FIGURES / f"{name}.png")

    # The overview is kept in Git, so it must show none of a user's own images.
    if dataset == "folder":
        with atomic_path(files.OVERVIEW) as scratch:
            shutil.copyfile(files.FIGURES / "samples.png", scratch)
    else:
        denoised = excerpt.by_label("denoised")
        overview = comparison(samples, denoised, excerpt["clean"], excerpt["noisy"])
        save_figure(overview, files.OVERVIEW)
