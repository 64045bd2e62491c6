"""How many of the other images' flags change when one file of a folder is replaced.

Each try replaces another file, in a list of paths, so the folder stays as it is. The new image has
the class of the one that it replaces. It comes from `--others`, or else from a few images of
that class that are set aside before the first scan.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.photos.cases import photos_in
from rkm import Scanner
from rkm.io.sources import as_image_set
from rkm.scan.checks import chosen_checks

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("folder", type=FOLDER)
@click.option("--others", type=FOLDER, help="A folder with the new images.")
@click.option("--checks", help="Run only these, separated by commas.")
@click.option("--tries", default=20, type=click.IntRange(1), show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures.")
def main(
    folder: Path,
    others: Path | None,
    checks: str | None,
    tries: int,
    seed: int,
    output: Path | None,
) -> None:
    rng = np.random.default_rng(seed)
    paths = np.array(photos_in(folder))
    labels = np.array(as_image_set(list(paths)).labels())
    if others:
        new = rng.choice(np.array(photos_in(others)), tries)
        rows = rng.integers(len(paths), size=tries)
    else:
        # The first image of each class stays, so that each new image has one to replace.
        spare = np.delete(np.arange(len(paths)), np.unique(labels, return_index=True)[1])
        if len(spare) < 2 * tries:
            raise click.UsageError(f"{folder} has too few images to spare {tries}. Give --others.")
        aside = rng.choice(spare, tries, replace=False)
        new, new_labels = paths[aside], labels[aside]
        paths, labels = np.delete(paths, aside), np.delete(labels, aside)
        rows = np.array([rng.choice(np.flatnonzero(labels == label)) for label in new_labels])

    before = _flags(list(paths), labels, checks)
    changes = []
    for row, path in zip(rows, new, strict=True):
        after = _flags([*paths[:row], path, *paths[row + 1 :]], labels, checks)
        changes.append((before != after).drop(index=row).mean())
    shares = pd.DataFrame(changes)
    table = pd.DataFrame({"worst": shares.max(), "mean": shares.mean(), "n": len(paths) - 1})
    table = table.rename_axis("check").round(4)
    click.echo(table.to_string())
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(output)


def _flags(paths: list[Path], labels: np.ndarray, checks: str | None) -> pd.DataFrame:
    """Return whether any check flags each image, and whether each of them does."""
    table = pd.DataFrame(Scanner(checks).fit(paths, labels).table_)
    each = table[chosen_checks(checks)].astype(float) > 1
    return pd.concat([table.flagged.rename("any"), each], axis=1)


if __name__ == "__main__":
    main()
