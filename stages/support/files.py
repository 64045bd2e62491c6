"""Where the stages' files lie, as `dvc.yaml` declares them, and atomic writers for them."""

import csv
import json
from pathlib import Path
from typing import Any

import numpy as np

from rkm.utils.atomic import atomic_path

TRAIN_IMAGES = Path("data/train.npy")
# DVC empties this folder, so its name must be none that a user would give to a folder in data/.
ORIGINALS = Path("data/rkm-originals")
SCAN = Path("data/scan.safetensors")
COPIES = Path("data/copies.npy")
DECISIONS = Path("data/decisions.npy")
TRUE_MASK = Path("data/mask.npy")
NOISY_TEST_IMAGES = Path("data/noisy_test.npy")
HELD_OUT = Path("data/held_out.npy")
REFERENCE = Path("data/reference.npz")
SUMMARY = Path("metrics/summary.json")
TABLE = Path("results/images.csv")
LEAKS = Path("results/leaks.csv")
FIGURES = Path("results/figures")
EXCERPT = Path("results/excerpt.npz")
METHODS = ("vae", "beta_vae", "gen_rkm", "robust")


def manifest(name: str) -> Path:
    return Path("data/rkm-manifests", f"{name}.json")


def raw_images(dataset: str, part: str) -> Path:
    return Path("data/raw", dataset, f"{part}.npy")


def train_names(dataset: str) -> Path:
    return Path("data/raw", dataset, "names.json")


def true_factors(dataset: str) -> Path:
    return Path("data/raw", dataset, "factors.npy")


def base_model(method: str) -> Path:
    return Path("models/base", f"{method}.safetensors")


def final_model(method: str) -> Path:
    return Path("models", f"{method}.safetensors")


def detailed_model(method: str) -> Path:
    return Path("models/detailed", f"{method}.safetensors")


def generated(method: str) -> Path:
    return Path("results", method, "images.npz")


def measures(method: str) -> Path:
    return Path("results", method, "measures.json")


def write_array(path: Path, array: np.ndarray) -> None:
    with atomic_path(path) as scratch:
        np.save(scratch, array)


def write_arrays(path: Path, **arrays: Any) -> None:
    with atomic_path(path) as scratch:
        np.savez(scratch, **arrays)


def write_curve(path: Path, history: list[dict[str, float]]) -> None:
    with atomic_path(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["epoch", *history[0]], lineterminator="\n")
        writer.writeheader()
        for epoch, terms in enumerate(history, 1):
            writer.writerow({"epoch": epoch} | {name: f"{x:.5g}" for name, x in terms.items()})


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", newline="\n")
