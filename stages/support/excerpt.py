"""The few arrays of a run that its figures, and the paper's, are drawn from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from rkm.utils.atomic import atomic_path
from stages.support import files

LABELS = {"vae": "VAE", "beta_vae": "β-VAE", "gen_rkm": "Gen-RKM", "robust": "Robust"}
SAMPLES, DENOISED = 36, 8


@dataclass(frozen=True)
class Excerpt:
    """`mask`, `clean`, `noisy` and `device`, and per method `<method>.<array>`."""

    arrays: dict[str, np.ndarray]

    @classmethod
    def of_workspace(cls, dataset: str, mask: np.ndarray) -> Self:
        held_out = np.load(files.HELD_OUT)
        rows = np.flatnonzero(held_out)[:DENOISED] if held_out.any() else slice(DENOISED)
        arrays = {
            "mask": mask,
            "clean": np.load(files.raw_images(dataset, "test"))[rows],
            "noisy": np.load(files.NOISY_TEST_IMAGES)[rows],
        }
        for method in files.METHODS:
            with np.load(files.generated(method)) as output:
                arrays["device"] = output["device"]
                arrays[f"{method}.samples"] = output["samples"][0, :SAMPLES].copy()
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
        return {LABELS[method]: self[f"{method}.{name}"] for method in methods}

    def denoising_rows(self) -> dict[str, np.ndarray]:
        rows = {"clean": self["clean"], "noisy": self["noisy"]} | self.by_label("denoised")
        return {label: images[None] for label, images in rows.items()}
