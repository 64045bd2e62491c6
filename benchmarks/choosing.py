"""How well `rkm export --split` keeps pairs together, and what `--best` picks.

SET holds `images/` and a `truth.csv`, as for `benchmarks.real`, and TABLE is its default scan's.
"""

import os
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.real_sets import read_truth
from rkm.experiments.metrics.features import FeatureNetwork
from rkm.io.sources import as_image_set
from rkm.review.export.best import best_images
from rkm.review.export.splitting import parse_shares, split_images
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import Choice, Chosen
from rkm.scan.backbone import SIDE, Backbone
from rkm.scan.cache import FeatureCache
from rkm.scan.features import Record, cache_key, cached_embeddings

SHARES = parse_shares("80/20")
N_REJECTED = 10
WIDTH = 384  # of the default network's embeddings
N_DRAWS = 200  # A random pick's figures are the means of so many.

Splitter = Callable[[ReviewedSet, list[Chosen], int], dict[str, str]]
EXISTING = click.Path(exists=True, path_type=Path)
output_option = click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV file.")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("folder", metavar="SET", type=EXISTING)
@click.argument("table", type=EXISTING)
@click.option("--seeds", type=click.IntRange(1), default=50, show_default=True)
@output_option
def split(folder: Path, table: Path, seeds: int, output: Path | None) -> None:
    """Count the pairs of SET/pairs.csv that an 80/20 split parts.

    A copy that is left out counts as being where the image that stands for it is. The other
    two splits are folds of scikit-learn's StratifiedGroupKFold. `moved` counts the images that
    change their split when ten others are rejected. `accuracy` is how often a validation image's
    nearest training image has its class, which leaks raise.
    """
    reviewed = ReviewedSet(folder / "images", table)
    pairs = pd.read_csv(folder / "pairs.csv", dtype=str)
    is_held_out = pairs.a.map(read_truth(folder).set_index("path").held_out)
    embeddings, labels = _embeddings(reviewed), pd.Series(reviewed.labels, reviewed.names)
    tools: dict[str, Splitter] = {"rkm": _ours, "by similar_group": _by_group, "random": _randomly}
    rows = []
    for case, excluding in (("default", None), ("exclude none", ())):
        images = Choice(reviewed, {}, excluding).chosen
        stand_ins = {name: image.name for image in images for name in (image.name, *image.copies)}
        first, second = pairs.a.map(stand_ins), pairs.b.map(stand_ins)
        can_part = first.notna() & second.notna() & (first != second)
        for tool, splitter in tools.items():
            for seed in range(seeds):
                splits = pd.Series(splitter(reviewed, images, seed))
                is_parted = can_part & (first.map(splits) != second.map(splits))
                kept = np.random.default_rng(seed).permutation(len(images))[N_REJECTED:]
                again = pd.Series(splitter(reviewed, [images[i] for i in sorted(kept)], seed))
                rows.append(
                    {"case": case, "tool": tool, "pairs": len(pairs), "exported": can_part.sum()}
                    | {"parted": is_parted.mean(), "held_out": is_parted[is_held_out].mean()}
                    | {"share_error": abs((splits == "val").mean() - SHARES["val"])}
                    | {"moved": (splits[again.index] != again).sum()}
                    | {"accuracy": _accuracy(embeddings.loc[splits.index], labels, splits)}
                )
    runs = pd.DataFrame(rows).groupby(["case", "tool"], sort=False)
    figures = runs.mean().assign(worst=runs.parted.max(), share_error=runs.share_error.max())
    _show(figures.reset_index(), output)


def _accuracy(embeddings: pd.DataFrame, labels: pd.Series, splits: pd.Series) -> float:
    """Return the share of the validation images whose nearest training image has their class."""
    train, val = embeddings[splits == "train"], embeddings[splits == "val"]
    return KNeighborsClassifier(1).fit(train, labels[train.index]).score(val, labels[val.index])


def _ours(reviewed: ReviewedSet, images: list[Chosen], seed: int) -> dict[str, str]:
    return split_images(reviewed, *_names_and_classes(images), SHARES, seed)


def _by_group(reviewed: ReviewedSet, images: list[Chosen], seed: int) -> dict[str, str]:
    numbers = dict(zip(reviewed.names, reviewed.table.similar_groups, strict=True))
    return _one_fold(images, [str(numbers[image.name] or image.name) for image in images], seed)


def _randomly(reviewed: ReviewedSet, images: list[Chosen], seed: int) -> dict[str, str]:
    return _one_fold(images, [image.name for image in images], seed)


def _one_fold(images: list[Chosen], groups: list[str], seed: int) -> dict[str, str]:
    folds = StratifiedGroupKFold(round(1 / SHARES["val"]), shuffle=True, random_state=seed)
    val = set(next(folds.split(groups, [image.label for image in images], groups))[1])
    return {image.name: "val" if row in val else "train" for row, image in enumerate(images)}


@main.command()
@click.argument("folder", metavar="SET", type=EXISTING)
@click.argument("table", type=EXISTING)
@click.option("--count", type=click.IntRange(2), default=100, show_default=True)
@output_option
def best(folder: Path, table: Path, count: int, output: Path | None) -> None:
    """Compare the pick with random ones, and with the lowest scores.

    `dinov2` and `resnet18` are the mean cosine of each picked image with its nearest other, so
    lower is more varied. ResNet-18 has no part in the pick. A random pick's figures are means.

    SET may also be a plain folder of images. With a truth, a pick of the same share is also made
    from the held-out third alone.
    """
    has_truth = (folder / "truth.csv").exists()
    reviewed = ReviewedSet(folder / "images" if has_truth else folder, table)
    facts = pd.DataFrame({"quality": reviewed.table.quality}, reviewed.names)
    scores = pd.Series(reviewed.table.scores["score"], reviewed.names)
    cases = {"whole set": facts.index[scores.notna()].sort_values()}
    if has_truth:
        truth = read_truth(folder).set_index("path")
        facts = facts.assign(opinion=truth.score, bad=truth.bad, good=truth.kind == "good")
        cases["held out"] = cases["whole set"].intersection(truth.index[truth.held_out])
    judged = _judged(reviewed.images, cases["whole set"])
    features = {"dinov2": _embeddings(reviewed), "resnet18": judged}

    def measure(names: pd.Index) -> dict[str, float]:
        cosines = {key: cosine_similarity(each.loc[names]) for key, each in features.items()}
        nearest = {key: np.sort(each)[:, -2].mean() for key, each in cosines.items()}
        return dict(facts.loc[names].mean()) | nearest

    rng, rows = np.random.default_rng(0), []
    chosen = Choice(reviewed, {}, None).chosen
    for case, every in cases.items():
        size = round(count * len(every) / len(cases["whole set"]))
        names, classes = _names_and_classes([image for image in chosen if image.name in every])
        picks = {
            "rkm": [best_images(reviewed, names, classes, size)],
            "lowest scores": [scores[names].nsmallest(size).index],
            "random, clean": [rng.choice(names, size, False) for _ in range(N_DRAWS)],
            "random": [rng.choice(every, size, False) for _ in range(N_DRAWS)],
        }
        for tool, draws in picks.items():
            means = pd.DataFrame([measure(pd.Index(draw)) for draw in draws]).mean()
            rows.append({"case": case, "tool": tool, "count": size, "of": len(every), **means})
    _show(pd.DataFrame(rows), output)


def _judged(folder: Path, names: pd.Index) -> pd.DataFrame:
    """Return the images' features in a network that has no part in the pick."""
    judge = FeatureNetwork("resnet18", torch.device("cpu"))
    judge.network = torch.nn.Sequential(
        *list(judge.network.children())[1:]
    )  # It would shrink them.
    pixels = [Image.open(folder / name).convert("RGB").resize((SIDE, SIDE)) for name in names]
    return pd.DataFrame(judge(np.array(pixels)), names)


@main.command()
@click.argument("sizes", type=click.IntRange(100), nargs=-1, required=True)
@output_option
def speed(sizes: tuple[int, ...], output: Path | None) -> None:
    """Give the processor time of both for sets of SIZES images, whose embeddings are made up."""
    backbone = Backbone(None, torch.device("cpu"))  # It is found before the caches' folder changes.
    rows = []
    for size in sizes:
        with TemporaryDirectory() as scratch, patch.dict(os.environ, XDG_CACHE_HOME=scratch):
            reviewed = _made_up(Path(scratch), size, backbone)
            arguments = reviewed, reviewed.names, [[str(row % 10)] for row in range(size)]
            start = time.process_time()
            split_images(*arguments, SHARES)
            middle = time.process_time()
            best_images(*arguments, size // 10)
            rows.append((size, middle - start, time.process_time() - middle))
    _show(pd.DataFrame(rows, columns=["images", "split_seconds", "best_seconds"]), output)


def _made_up(folder: Path, size: int, backbone: Backbone) -> ReviewedSet:
    """Write an array and its table, and cache embeddings of which a tenth are look-alikes."""
    rng = np.random.default_rng(0)
    np.save(folder / "images.npy", rng.integers(0, 256, (size, 8, 8), np.uint8))
    images = as_image_set(folder / "images.npy")
    columns = {"path": images.names, "hash": images.hashes, "flagged": False, "duplicate": 0}
    columns |= {"score": rng.random(size), "quality": rng.uniform(45, 85, size)}
    pd.DataFrame(columns).to_csv(folder / "scan.csv", index=False)

    nothing = np.empty(0)
    topics = rng.normal(size=(100, WIDTH))
    embedding = topics[0]
    with closing(FeatureCache()) as cache:
        for row, digest in enumerate(images.hashes):
            noise = rng.normal(size=WIDTH)
            embedding = embedding + 0.2 * noise if row % 20 == 1 else topics[row % 100] + noise
            record = Record(row, (8, 8), nothing, embedding, nothing)
            cache.put(cache_key(digest, backbone), record.to_bytes())
    return ReviewedSet(folder / "images.npy", folder / "scan.csv")


def _embeddings(reviewed: ReviewedSet) -> pd.DataFrame:
    return pd.DataFrame(cached_embeddings(reviewed.hashes), reviewed.names, dtype=float)


def _names_and_classes(images: list[Chosen]) -> tuple[list[str], list[list[str]]]:
    return [image.name for image in images], [[image.label] * bool(image.label) for image in images]


def _show(figures: pd.DataFrame, output: Path | None) -> None:
    click.echo(figures.round(3).to_string(index=False, na_rep=""))
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        figures.round(4).to_csv(output, index=False)


if __name__ == "__main__":
    main()
