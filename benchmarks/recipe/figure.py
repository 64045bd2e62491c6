"""Plot the MCD's recall and the held-out error against the epochs, from the tables of `recall`."""

from pathlib import Path

import click
import pandas as pd
from matplotlib.figure import Figure

from rkm.experiments.figures import COLOURS, save_figure

SETS = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST"}
READINGS = {False: ("unclipped", "-"), True: ("clipped", "--")}
MEASURES = {"recall": "Share of the outliers that the MCD flags", "held_out_mse": "Held-out MSE"}


def plot(table: pd.DataFrame) -> Figure:
    """Draw the mean over the seeds as a line, and their range as a band."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    for axes, (measure, label) in zip((left, right), MEASURES.items(), strict=True):
        for (dataset, title), colour in zip(SETS.items(), COLOURS, strict=True):
            for clipped, (reading, style) in READINGS.items():
                runs = table[(table.dataset == dataset) & (table.clipped == clipped)]
                each = runs.groupby("epochs")[measure].agg(["mean", "min", "max"])
                axes.plot(
                    each["mean"], style, color=colour, marker=".", label=f"{title}, {reading}"
                )
                axes.fill_between(
                    each.index, each["min"], each["max"], color=colour, alpha=0.15, lw=0
                )
        axes.set(xlabel="Epochs without weights", ylabel=label)
        axes.spines[["top", "right"]].set_visible(False)
    left.set_xscale("log")
    left.xaxis.set_major_formatter("{x:g}")
    right.set_ylim(0)
    figure.legend(handles=left.lines[:], loc="outside lower center", ncols=4, frameon=False)
    return figure


@click.command(help=__doc__)
@click.argument(
    "folder", type=click.Path(file_okay=False, path_type=Path), default="metrics/recipe"
)
def main(folder: Path) -> None:
    table = pd.concat(pd.read_csv(folder / f"recall-{dataset}.csv") for dataset in SETS)
    for suffix in (".png", ".pdf"):
        save_figure(plot(table), folder / f"recall{suffix}")


if __name__ == "__main__":
    main()
