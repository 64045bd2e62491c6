"""Where the stages' files lie, as `dvc.yaml` declares them, and atomic writers for them."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from rkm.utils.atomic import atomic_path

BASELINES = ("vae", "beta_vae", "gen_rkm")
METHODS = (*BASELINES, "robust")

PLUGINS = Path(__file__).parents[2] / "plugins"
# DVC empties these two folders, so their names are none that a user would give to one in data/.
MANIFESTS = Path("data/rkm-manifests")
ORIGINALS = Path("data/rkm-originals")
TRAINING_ROWS = ORIGINALS / "rows.json"
TRAIN_IMAGES = Path("data/train.npy")
TEST_IMAGES = Path("data/test.npz")  # It holds `clean`, `noisy` and the mask `held_out`.
TRUE_MASK = Path("data/mask.npy")
REFERENCE = Path("data/reference.npz")
TABLE = Path("results/images.csv")
LEAKS = Path("results/leaks.csv")
FIGURES = Path("results/figures")
PDF_FIGURES = Path("results/pdf")  # These lie apart, since DVC reads all of FIGURES as plots.
EXCERPT = Path("results/excerpt.npz")
SUMMARY = Path("metrics/summary.json")
OVERVIEW = Path("metrics/samples.png")


def split(dataset: str) -> Path:
    """Return the file of a data set's clean images, `train` and `test`.

    A set with factors adds `outliers` and `factors`. A user's own set adds the training images'
    `names`, and their `bit_depth` if that had to be chosen.
    """
    return Path("data/raw", dataset, "split.npz")


def base_model(method: str) -> Path:
    return Path("models/base", f"{method}.safetensors")


def final_model(method: str) -> Path:
    return Path("models", f"{method}.safetensors")


def base_snapshots(method: str) -> Path:
    return Path("models/snapshots/base", f"{method}.safetensors")


def snapshots(method: str) -> Path:
    return Path("models/snapshots", f"{method}.safetensors")


def held_out_curve(method: str) -> Path:
    return Path("metrics/held_out", f"{method}.csv")


def loss_curve(method: str) -> Path:
    return Path("metrics/loss", f"{method}.csv")


def generated(method: str) -> Path:
    return Path("results", method, "images.npz")


def measures(method: str) -> Path:
    return Path("results", method, "measures.json")


def originals() -> list[Path]:
    """Return the training images at their own sizes, in order. Only the scan needs any written."""
    return sorted(ORIGINALS.glob("*/*"), key=lambda path: int(path.name))


class TrainingRows(NamedTuple):
    """What is known of each row of TRAIN_IMAGES. The entries are empty but for a user's images."""

    names: list[str]
    decisions: list[str]  # "keep" or "", since a rejected image has no row

    @classmethod
    def load(cls) -> Self:
        return cls(**json.loads(TRAINING_ROWS.read_bytes()))

    def save(self) -> None:
        write_json(TRAINING_ROWS, self._asdict())


def write_arrays(path: Path, **arrays: Any) -> None:
    with atomic_path(path) as scratch:
        np.savez(scratch, **arrays)


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", newline="\n")
