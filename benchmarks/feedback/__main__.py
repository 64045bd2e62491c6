"""How many bad images a reviewer finds in 50 and 100 views, by the page's queue and by the table.

\b
python -m benchmarks.feedback real SET
python -m benchmarks.feedback planted PHOTOS
python -m benchmarks.feedback taste FOLDER_OF_CLASS_FOLDERS
python -m benchmarks.feedback labels FOLDER_OF_CLASS_FOLDERS
python -m benchmarks.feedback speed

The simulated reviewer decides the first ten images of the queue by the truth, ten times over. With
slips, one decision in ten is wrong. `suspects` counts the undecided images that get the finding
`like_rejected`, and `true` those of them that are bad.

SET is laid out as for `benchmarks.real`. In `taste` each class in turn is unwanted, and the scan is
not given the folders. In `labels` a part of each class in turn lies in the next one's folder, and
the reviewer relabels six of those images.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd

from benchmarks.feedback.reviewer import N_SHOWN, Review, Row, figures, from_examples
from benchmarks.feedback.speed import timings
from benchmarks.photos.cases import Case, damage_cases, photos_in
from benchmarks.real_sets import read_truth
from rkm.io.decisions import KEEP
from rkm.review.selection import STATES

MISPLACED = 0.7  # of a class, which the check `wrong_label` then takes for a part of the other


@click.command(help=__doc__)
@click.argument("task", type=click.Choice(["real", "planted", "taste", "labels", "speed"]))
@click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option(
    "--part", type=click.Choice(["held-out", "development"]), default="held-out", show_default=True
)
@click.option("--seed", "seeds", multiple=True, default=(7, 8, 9), show_default=True)
@click.option("--images", "count", type=int, help="[default: up to 1,500, and for speed 100,000]")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of every run.")
def main(
    task: str,
    folder: Path | None,
    part: str,
    seeds: list[int],
    count: int | None,
    output: Path | None,
) -> None:
    warnings.simplefilter("ignore", UserWarning)
    with TemporaryDirectory() as scratch:
        if task == "speed":
            rows = timings(count or 100_000)
        elif folder is None:
            raise click.UsageError(f"{task} needs a folder.")
        elif task == "real":
            rows = real(folder, part, seeds, Path(scratch))
        else:
            photos = photos_in(folder)
            drawn = np.random.default_rng(seeds[0]).permutation(len(photos))[: count or 1500]
            photos = [photos[row] for row in np.sort(drawn)]
            if task == "planted":
                rows = planted(photos, part, seeds, Path(scratch))
            else:
                rows = (taste if task == "taste" else labels)(photos, seeds, Path(scratch))
        table = pd.DataFrame(rows).round(3).convert_dtypes()
    click.echo(table.to_string(index=False, na_rep=""))
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(output, index=False)


def real(folder: Path, part: str, seeds: list[int], scratch: Path) -> Iterator[Row]:
    """Review one part of the set and, beside the held-out part, also the whole."""
    review = Review(folder / "images", scratch / "scan.csv")
    truth = read_truth(folder).set_index("path").reindex(review.reviewed.names)
    parts = {part: truth.held_out.eq(part == "held-out").to_numpy()}
    if part == "held-out":
        parts["whole"] = truth.held_out.notna().to_numpy()
    for name, mask in parts.items():
        yield from _rows(name, review, truth.bad.eq(1).to_numpy(), mask, seeds)


def planted(photos: list[Path], part: str, seeds: list[int], scratch: Path) -> Iterator[Row]:
    """Plant kinds of damage that the scan does not know, anew for each seed."""
    for seed in seeds:
        cases = damage_cases(photos, np.random.default_rng(seed))
        case = next(case for case in cases if case.name == f"{part} kinds")
        review, kinds = _reviewed(case, scratch / str(seed))
        yield from _rows(f"seed {seed}", review, kinds != "", np.ones(len(kinds), bool), [seed])


def taste(photos: list[Path], seeds: list[int], scratch: Path) -> Iterator[Row]:
    files, classes = [path.read_bytes() for path in photos], [path.parent.name for path in photos]
    review, kinds = _reviewed(Case("taste", "", files, classes), scratch / "images")
    for name in sorted(set(classes)):
        yield from _rows(name, review, kinds == name, np.ones(len(kinds), bool), seeds)


def labels(photos: list[Path], seeds: list[int], scratch: Path) -> Iterator[Row]:
    """Count the misplaced images that the check flags, and those that six relabels add to them."""
    files, classes = [path.read_bytes() for path in photos], [path.parent.name for path in photos]
    names, own = np.unique(classes, return_inverse=True)
    rng = np.random.default_rng(seeds[0])
    for number, name in enumerate(names):
        moved = (own == number) & (rng.random(len(own)) < MISPLACED)
        folders = names[(own + moved) % len(names)].tolist()
        case = Case("labels", "wrong_label", files, classes, folders)
        review, kinds = _reviewed(case, scratch / name, case.check)
        wrong = kinds != np.array(review.reviewed.labels)
        shown = rng.permutation(np.flatnonzero(wrong))[:N_SHOWN]
        states, new_classes = review.no_decisions(), review.classes.copy()
        states[shown], new_classes[shown] = STATES[KEEP], number
        rows = review.queue(states, new_classes)
        flagged = review.reviewed.table.findings.get("wrong_label", np.zeros_like(wrong))[rows]
        added = list(review.suggestions.hints(rows[~flagged].tolist()))
        yield {
            "case": name,
            "left": wrong[rows].sum(),
            "flagged": flagged.sum(),
            "flagged_true": wrong[rows][flagged].sum(),
            "suspects": len(added),
            "true": wrong[added].sum(),
        }


def _reviewed(case: Case, folder: Path, checks: str | None = None) -> tuple[Review, np.ndarray]:
    """Write and scan the case. Also return the kind of each of the table's rows."""
    folder.mkdir()
    paths = case.write(folder, np.random.default_rng(0))
    kinds = dict(zip(paths, case.kinds, strict=True))
    review = Review(folder, folder.with_name(f"{folder.name}.csv"), checks)
    return review, np.array([kinds[folder / name] for name in review.reviewed.names])


def _rows(
    case: str, review: Review, bad: np.ndarray, part: np.ndarray, seeds: list[int]
) -> Iterator[Row]:
    for row in figures(review, bad, part, seeds):
        yield {"case": case, "reviewer": "queue"} | row
    for seed in seeds:
        yield {"case": case, "reviewer": "examples"} | from_examples(review, bad, part, seed)


if __name__ == "__main__":
    main()
