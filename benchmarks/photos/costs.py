"""Time and memory of whole commands, start-up included, from an empty cache."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from huggingface_hub.constants import HF_HOME
from PIL import Image, ImageOps

from benchmarks.photos import contenders
from rkm.scan.backbone import Backbone
from rkm.utils.devices import resolve_device

LARGE_COUNT, LARGE_SIZE = 40, (4000, 3000)


class Cost(NamedTuple):
    seconds: float
    peak_gb: float
    output: str


def costs(photos: list[Path], scratch: Path, peers: bool, rounds: int) -> dict[str, float]:
    """Return times, their ratios and peak memory. Each time is the median of its rounds."""
    Backbone(None, resolve_device("cpu"))  # so that no download is timed
    folder, large, vectors = scratch / "photos", scratch / "large", scratch / "embeddings.npy"
    environment = os.environ | {"XDG_CACHE_HOME": str(scratch / "cache"), "HF_HOME": HF_HOME}
    folder.mkdir()
    large.mkdir()
    copies = [Path(shutil.copy(p, folder / f"{i}{p.suffix}")) for i, p in enumerate(photos)]

    def scan(images: Path) -> Cost:
        options = ["-o", scratch / "scan.csv", "--embeddings", vectors, "--device", "cpu"]
        options.append("--force")  # The large photos take the place of the others in both files.
        return run_module(["rkm", "scan", images, *options], environment)

    def times() -> dict[str, float]:
        plain = run_module(["benchmarks.photos.embedding", folder], environment)
        first, more = scan(folder), {folder / f"new{i}.jpg": p for i, p in enumerate(photos[::100])}
        for new, path in more.items():
            ImageOps.mirror(Image.open(path).convert("RGB")).save(new)
        again, bare = scan(folder), float(plain.output)
        for new in more:
            new.unlink()
        shutil.rmtree(scratch / "cache")
        return {
            "plain embedding, s": plain.seconds,
            "plain embedding without start-up, s": bare,
            "first scan, s": first.seconds,
            "scan after 1% more files, s": again.seconds,
            "first scan over plain embedding": first.seconds / plain.seconds,
            "first scan over plain embedding without start-up": first.seconds / bare,
            "second scan over first": again.seconds / first.seconds,
        }

    figures = pd.DataFrame([times() for _ in range(rounds)]).median().to_dict()
    if peers:
        for name, job in {
            "CleanVision, s": lambda: contenders.cleanvision(copies),
            "Datalab, given the embeddings, s": lambda: contenders.datalab(np.load(vectors)),
        }.items():
            start = time.perf_counter()
            job()
            figures[name] = time.perf_counter() - start
    for index, path in enumerate(photos[:LARGE_COUNT]):
        Image.open(path).convert("RGB").resize(LARGE_SIZE).save(large / f"{index}.jpg", quality=90)
    return figures | {"peak memory on 12-megapixel JPEGs, GB": scan(large).peak_gb}


def run_module(module_and_arguments: list[object], environment: dict[str, str]) -> Cost:
    command, start = [sys.executable, "-m", *map(str, module_and_arguments)], time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9, output)
