"""Run the paper's recipe to the letter, at its sizes and with its noise.

`recall` shows what the MCD finds after more and more epochs. `readings` compares Gen-RKM with and
without weights, and `vaes` adds the paper's other baselines. `ablation` goes from the paper's
recipe to our defaults, by one change a row.

The experiments share the models in the folder `--models`, and a stopped run resumes from it.
"""

from pathlib import Path

import click
import pandas as pd

from benchmarks.recipe.cases import DATASETS
from benchmarks.recipe.experiments import EXPERIMENTS
from benchmarks.showing import show
from rkm.utils.precision import preferring


@click.command(help=__doc__)
@click.argument("experiment", type=click.Choice(list(EXPERIMENTS)))
@click.argument("dataset", type=click.Choice(list(DATASETS)))
@click.option("--seed", "seeds", type=int, multiple=True, default=(1, 2, 3), show_default=True)
@click.option("--epochs", type=click.IntRange(2), default=300, show_default=True)
@click.option(
    "--models", type=click.Path(path_type=Path), default="build/recipe", show_default=True
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures.")
def main(
    experiment: str,
    dataset: str,
    seeds: tuple[int, ...],
    epochs: int,
    models: Path,
    output: Path | None,
) -> None:
    models.mkdir(parents=True, exist_ok=True)
    with preferring("auto"):
        rows = [
            {"dataset": dataset, "seed": seed} | row
            for seed in seeds
            for row in EXPERIMENTS[experiment](dataset, seed, epochs, models)
        ]
    show(pd.DataFrame(rows).round(5), output)


if __name__ == "__main__":
    main()
