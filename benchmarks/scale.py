"""`rkm scan` from cached features, on folders of two sizes: time, memory and neighbours found.

The files are 16-pixel PNGs in class folders, and their cached features are SYNTHETIC: classes and
subclasses that overlap, on a spectrum that falls as real embeddings' does. One image in a hundred
is a brightened copy, and one in a hundred lies in a wrong folder. A million need 12 GB of disk.
"""

import hashlib
import io
import os
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import diskcache
import numpy as np
import pandas as pd
import torch
from huggingface_hub.constants import HF_HOME
from numpy.random import Generator
from PIL import Image

from benchmarks.photos.costs import run_module
from rkm.io.sources import as_image_set
from rkm.numerics.neighbours import nearest, nearest_to
from rkm.scan import cache
from rkm.scan.backbone import Backbone
from rkm.scan.checks.base import unit
from rkm.scan.checks.damaged import corruption_plan
from rkm.scan.duplicates.aligning import thumbnail
from rkm.scan.features import Job, Record, cache_key, extract, thumbnail_key
from rkm.scan.scanned_set import N_NEIGHBOURS, ScannedSet

SIDE, CLASSES, SUBCLASSES, BLOCK = 16, 100, 50, 10_000
SHARES = 0.25, 0.2, 0.55  # of an embedding's variance: its class, its subclass and itself
EVERY = 100
QUERIES = 2000


@click.command(help=__doc__)
@click.option("--count", default=1_000_000, show_default=True, help="And a tenth of it.")
@click.option("--seed", default=7, show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures.")
def main(count: int, seed: int, output: Path | None) -> None:
    rows = {size: figures(size, seed) for size in (count // 10, count)}
    table = pd.DataFrame(rows).T.rename_axis("images")
    table["time over the smaller"] = table.seconds / table.seconds.iloc[0]
    click.echo(table.round(3).to_string())
    if output:
        table.round(4).to_csv(output)


def figures(count: int, seed: int) -> dict[str, float]:
    with TemporaryDirectory() as scratch:
        os.environ.update(XDG_CACHE_HOME=scratch, HF_HOME=HF_HOME, RKM_CACHE_GB="100")
        folder, table, rng = (
            Path(scratch, "images"),
            Path(scratch, "scan.csv"),
            np.random.default_rng(seed),
        )
        embeddings = _prepare(folder, count, rng)
        options = ["-o", table, "--device", "cpu"]
        cost = run_module(["rkm", "scan", folder, *options], dict(os.environ))
        click.echo(cost.output, err=True)
        found = pd.read_csv(table, usecols=["path", "findings"], dtype=str).fillna("")
    numbers, sample = found.path.str[-11:-4].astype(int), rng.permutation(count)[:QUERIES]
    copied, moved = (found.findings.str.contains(name) for name in ("duplicate", "wrong_label"))
    exact = nearest_to(embeddings[sample], embeddings, N_NEIGHBOURS + 1).rows[:, 1:]
    ours = nearest(embeddings, N_NEIGHBOURS).rows[sample]
    return {
        "seconds": cost.seconds,
        "peak GB": cost.peak_gb,
        "exact neighbours found": (exact[:, :, None] == ours[:, None]).any(2).mean(),
        "copies found": copied[numbers % EVERY < 2].sum() / (count // EVERY),
        "wrong labels found": moved[numbers % EVERY == 2].mean(),
    }


def _prepare(folder: Path, count: int, rng: Generator) -> np.ndarray:
    """Write the files and fill the cache, and return the unit embeddings."""
    backbone = Backbone(None, torch.device("cpu"), quantised=True)
    real = ScannedSet.of(as_image_set(_pixels(50, rng)), backbone).features
    width, spread = real.embeddings.shape[1], real.textures.std(0, dtype=float)
    spectrum = unit(np.arange(1, width + 1)[None] ** -0.5)

    def drawn(rows: int, share: float) -> np.ndarray:
        return rng.normal(size=(rows, width)) * spectrum * share**0.5

    centres = drawn(CLASSES, SHARES[0]).repeat(SUBCLASSES, 0) + drawn(
        CLASSES * SUBCLASSES, SHARES[1]
    )
    embeddings, keys = (
        np.empty((count, width), np.float16),
        rng.integers(0, 2**64, count, np.uint64),
    )
    paths = []
    for number in range(CLASSES):
        (folder / f"class{number}").mkdir(parents=True)
    with closing(diskcache.Cache(cache.folder(), size_limit=cache.limit())) as store:
        for start in range(0, count, BLOCK):
            size = min(BLOCK, count - start)
            kinds, pixels = rng.integers(len(centres), size=size), _pixels(size, rng)
            own = centres[kinds] + drawn(size, SHARES[2])
            own[1::EVERY] = own[::EVERY] + drawn(len(own[::EVERY]), 0.05)
            kinds[1::EVERY], pixels[1::EVERY] = kinds[::EVERY], pixels[::EVERY] * 1.2
            classes = (kinds // SUBCLASSES + (np.arange(size) % EVERY == 2)) % CLASSES
            textures = real.textures.mean(0) + spread * rng.normal(size=(size, len(spread)))
            embeddings[start : start + size] = unit(own)
            with store.transact():
                for at, row in enumerate(range(start, start + size)):
                    image = Image.fromarray(pixels[at])
                    file = io.BytesIO()
                    image.save(file, "PNG")
                    paths.append(f"{folder}/class{classes[at]}/{row:07}.png")
                    Path(paths[-1]).write_bytes(file.getvalue())
                    content = hashlib.sha256(file.getvalue()).hexdigest()
                    record = Record(
                        keys[row], image.size, textures[at], embeddings[row], real.ratings[0]
                    )
                    for key, value in [
                        (cache_key(content, backbone), record.to_bytes()),
                        (thumbnail_key(content), thumbnail(image).tobytes()),
                    ]:
                        store.set(key, cache.with_checksum(key, value))
    _cache_corruptions(paths, keys, backbone)
    return embeddings


def _cache_corruptions(paths: list[str], keys: np.ndarray, backbone: Backbone) -> None:
    """Cache the synthetic corruptions too, as a first scan does."""
    rows, corruptions = zip(*corruption_plan(keys), strict=True)
    images = as_image_set([paths[row] for row in rows])
    for _ in extract(images, backbone, [*map(Job, range(len(rows)), corruptions)], "learn"):
        pass


def _pixels(count: int, rng: Generator) -> np.ndarray:
    return rng.integers(0, 200, (count, SIDE, SIDE), np.uint8)


if __name__ == "__main__":
    main()
