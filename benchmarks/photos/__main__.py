"""The scan beside CleanVision, cleanlab's Datalab and imagededup, on any folder of clean photos.

\b
python -m benchmarks.photos damage PHOTOS
python -m benchmarks.photos topic PHOTOS --others OTHER_PHOTOS
python -m benchmarks.photos classes FOLDER_OF_CLASS_FOLDERS
python -m benchmarks.photos labels FOLDER_OF_CLASS_FOLDERS
python -m benchmarks.photos copies PHOTOS
python -m benchmarks.photos defects GOOD_PARTS --others DEFECTIVE_PARTS
python -m benchmarks.photos sizes PHOTOS
python -m benchmarks.photos costs PHOTOS

Damage is planted at the file's own size, ten kinds in equal shares, and then every file is saved
as a JPEG of quality 90 under a random name. `planted.py` lists the common, development and held-out
kinds. A false flag is any flag on an unplanted photo, although some of those are junk as they come.
Off-topic images lie in the same folder as the others, and a wrong label is a move to a random one.

`copies` adds five copies of each kind. The plain kinds are exact, shrunk, recompressed, cropped,
mirrored and brightened. The edited kinds are shifted, stretched, sharpened, recoloured,
watermarked, turned, flipped, and several of these at once. `others` counts the set's own images
that would be dropped. Datalab and imagededup's cosine search get the scan's embeddings.

`defects` mixes half of the defective parts with all the good ones. The settings were chosen on one
half, and the held-out case has the other. `sizes` adds five tiny and five very wide photos.

The published figures are means of seeds 7 to 9, but the copies among objects have seed 7 alone. The
sets are 1,200 flowers, 500 ImageNet photos of as many classes, 500 test images of each CIFAR-10
class as JPEG, 450 flawless and 100 defective tiles, and the first 2,000 test digits of MNIST.

The peers come with `pip install -e '.[pipeline,benchmark]'`.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.photos import cases, contenders, copies
from benchmarks.photos.cases import Case
from benchmarks.photos.costs import costs
from rkm.experiments.metrics.errors import detection_metrics

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
TASKS = ["damage", "topic", "classes", "labels", "copies", "defects", "sizes", "costs"]
ALL = "all"
DEFECTIVE = 0.1  # of a set of parts


@click.command(help=__doc__)
@click.argument("task", type=click.Choice(TASKS))
@click.argument("folder", type=FOLDER)
@click.option("--others", type=FOLDER, help="For topic and defects: the images to mix in.")
@click.option("--seed", "seeds", multiple=True, default=(7, 8, 9), show_default=True)
@click.option("--peers/--no-peers", default=True, show_default=True)
@click.option("--rounds", default=3, show_default=True, help="For costs: take their median.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the means.")
def main(
    task: str,
    folder: Path,
    others: Path | None,
    seeds: list[int],
    peers: bool,
    rounds: int,
    output: Path | None,
) -> None:
    photos = cases.photos_in(folder)
    if task == "costs":
        with TemporaryDirectory() as scratch:
            table = pd.Series(costs(photos, Path(scratch), peers, rounds), name="value").to_frame()
        click.echo(table.round(2).to_string())
    else:
        rows: list[dict[str, Any]] = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            if task == "copies":
                rows += copies.figures(photos, peers, rng)
            else:
                for case in _cases(task, photos, others, rng):
                    rows += _figures(case, peers, np.random.default_rng(seed))
            click.echo(f"Seed {seed} done.", err=True)
        keys = ["case", "tool", "kind"]
        groups = pd.DataFrame(rows).set_index(keys).astype(float).groupby(keys, sort=False)
        table = groups.mean().assign(
            lowest_recall=groups.recall.min(), most_false_flags=groups.false_flags.max()
        )
        click.echo(table.xs(ALL, level="kind").round(3).to_string())
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        table.round(4).to_csv(output)


def _cases(task: str, photos: list[Path], others: Path | None, rng: Generator) -> Iterable[Case]:
    if task == "damage":
        return cases.damage_cases(photos, rng)
    if task == "classes":
        return cases.one_class_cases(photos, rng)
    if task == "labels":
        return cases.label_cases(photos, rng)
    if task == "sizes":
        return [cases.size_case(photos, rng)]
    if task == "defects":
        if not others:
            raise click.UsageError("defects needs the defective parts: --others FOLDER.")
        return _defect_cases(photos, cases.photos_in(others), rng)
    mixed = [cases.off_topic_case(photos, cases.photos_in(others), rng)] if others else []
    return [cases.clean_case(photos), *mixed]


def _defect_cases(clean: list[Path], defective: list[Path], rng: Generator) -> Iterator[Case]:
    """Yield two cases. The second excludes the draw of seed 0, which tuned the check."""
    count = round(len(clean) * DEFECTIVE / (1 - DEFECTIVE))
    unseen = np.random.default_rng(0).permutation(len(defective))[count:]
    for name, rows in (("any defects", len(defective)), ("held-out defects", unseen)):
        yield cases.defect_case(name, clean, [defective[i] for i in rng.permutation(rows)[:count]])


def _figures(case: Case, peers: bool, rng: Generator) -> Iterator[dict[str, Any]]:
    with TemporaryDirectory() as scratch:
        paths = case.write(Path(scratch), rng)
        own, embeddings = contenders.ours(paths, case.check)
        detections = {"rkm": own}
        if peers:
            detections |= contenders.peers(case.check, paths, embeddings)
    kinds = np.array(case.kinds)
    clean = kinds == ""
    groups = {ALL: ~clean}
    if case.check == "damaged":
        groups |= {kind: kinds == kind for kind in sorted(set(case.kinds) - {""})}
    for tool, (scores, flags) in detections.items():
        for kind, bad in groups.items():
            compared = bad | clean
            figures = detection_metrics(bad[compared], scores[compared], flags[compared])
            if kind != ALL:
                del figures["false_flags"], figures["f1"]  # false flags belong to no kind
            yield {"case": case.name, "tool": tool, "kind": kind, **figures}


if __name__ == "__main__":
    main()
