"""What a gate finds of a reference set's copies, and what a batch costs."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from huggingface_hub.constants import HF_HOME

from benchmarks.photos.cases import photos_in
from benchmarks.real_sets import read_truth
from benchmarks.showing import show
from rkm import Scanner
from rkm.scan.table import IN_REFERENCE

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
OUTPUT = click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures."
)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("folder", metavar="SET", type=FOLDER)
@OUTPUT
def copies(folder: Path, output: Path | None) -> None:
    """Put one image of each pair in the reference, and the other in the batch.

    SET is as for benchmarks.real, with pairs.csv. The other images are divided in turn.
    """
    truth = read_truth(folder).set_index("path")
    pairs = pd.read_csv(folder / "pairs.csv", dtype=str)
    others = truth.index.difference([*pairs.a, *pairs.b])
    pairs = pairs[~pairs.a.isin(pairs.b)]
    kinds = pd.concat([pairs.groupby("a").kind.min(), pd.Series("other", others[::2])])
    batch, reference = (
        [folder / "images" / name for name in names]
        for names in (kinds.index, sorted({*pairs.b, *others[1::2]}))
    )
    rows = []
    methods = _methods(batch, reference)
    for part, is_measured in (("held-out", truth.held_out[kinds.index]), ("all", True)):
        for method, is_found in methods.items():
            for kind in sorted(set(kinds)):
                found = is_found[((kinds == kind) & is_measured).to_numpy()]
                rows.append((part, method, kind, found.sum(), len(found)))
    show(pd.DataFrame(rows, columns=["part", "method", "kind", "found", "n"]), output)


def _methods(batch: list[Path], reference: list[Path]) -> dict[str, np.ndarray]:
    """Return which of the batch each method links to any image of the reference."""
    gate = pd.DataFrame(Scanner("duplicate").fit(batch, learn_from=reference).table_)
    joint = pd.DataFrame(Scanner("duplicate").fit(batch + reference).table_)
    groups = joint.duplicate_of.mask(joint.duplicate_of == "", joint.path)
    count = len(batch)
    return {
        "the gate's `duplicate`": gate.duplicate_of.str.startswith(IN_REFERENCE).to_numpy(),
        "the gate's `leak`": gate.findings.str.contains("leak").to_numpy(),
        "one scan of both": groups[:count].isin(groups[count:]).to_numpy(),
        "equal hashes": gate.hash.isin(joint.hash[count:]).to_numpy(),
    }


@main.command()
@click.argument("folder", type=FOLDER)
@click.option("--batch", "batch_size", default=100, show_default=True)
@click.option("--reference", "sizes", multiple=True, default=[600, 6000], show_default=True)
@OUTPUT
def cost(folder: Path, batch_size: int, sizes: tuple[int, ...], output: Path | None) -> None:
    """Time one new batch against references of several sizes, all drawn from FOLDER.

    The times are the processor's seconds in `Scanner.fit`. Each reference starts from an empty
    cache, and its first run has a batch of one image.
    """
    photos = photos_in(folder)
    if len(photos) <= batch_size + max(sizes):
        raise click.UsageError(f"{folder} has only {len(photos):,} images.")
    first, *rest = (photos[row] for row in np.random.default_rng(0).permutation(len(photos)))
    batch, rest = rest[:batch_size], rest[batch_size:]

    def seconds(images: list[Path], reference: list[Path]) -> float:
        start = time.process_time()
        Scanner().fit(images, learn_from=reference)
        return time.process_time() - start

    rows = []
    for size in sizes:
        with (
            TemporaryDirectory() as cache,
            patch.dict(os.environ, XDG_CACHE_HOME=cache, HF_HOME=HF_HOME),
        ):
            runs = [seconds(images, rest[:size]) for images in ([first], batch, batch)]
        rows.append((size, batch_size, *runs))
    columns = ["reference", "batch", "first run, s", "new batch, s", "same batch again, s"]
    show(pd.DataFrame(rows, columns=columns).round(2), output)


if __name__ == "__main__":
    main()
