"""Gather a sweep's DVC experiments into one table and one plot: `python -m paper.sweep`."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dvc.api
import pandas as pd
from dvc.exceptions import DvcException
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from paper.outputs import check_absent
from paper.plan import flattened
from paper.records import differing_keys
from paper.tables import KERNEL_DISTANCES, distance_in
from rkm.experiments.figures import CREATOR, save_figure
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from stages.figures import LABELS
from stages.support import files
from stages.support.params import load_params
from stages.support.runner import prepare_process

RATE, STRENGTH = "contaminate.fraction", "contaminate.strength"
SCHEME, SCHEME_PARAMS = "reweight.scheme", "reweight.scheme_params"
FREE = {RATE, STRENGTH, SCHEME, SCHEME_PARAMS}  # Besides the seed, a sweep's runs differ in these.
ROW_KEYS = ["method", "scheme", "rate", "seed", "strength"]
HEADER_START = b"method,scheme,rate,seed"
AXIS_LABELS = {
    "rate": "Share of the training images that are corrupted",
    "strength": "Strength of the corruption",
}
DETECTION_METRICS = ("f1", "recall", "false_flags")
BASELINES = {"vae": "o", "beta_vae": "s", "gen_rkm": "^"}  # All are grey, with these markers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")

Experiment = tuple[dict[str, Any], dict[str, Any]]  # the parameters and the summary


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser("python -m paper.sweep", description=__doc__)
    add = parser.add_argument
    add("--name", default="sweep", help="how the experiments' names start; default: sweep")
    add("--rev", default="HEAD", help="the commit that they were run from; default: HEAD")
    add("--output", type=Path, default=Path("metrics/sweep"), help="default: metrics/sweep")
    add("--redraw", action="store_true", help="read no experiment; plot OUTPUT/sweep.csv again")
    options = parser.parse_args(arguments)
    path = options.output / "sweep.csv"
    try:
        prepare_process()
        check_output(options.output)
        if options.redraw:
            table = load_sweep(path)
        else:
            table = tabulate(finished_runs(options.name, options.rev))
            with atomic_path(path) as scratch:
                table.to_csv(scratch, index=False, lineterminator="\n")
        for suffix in (".png", ".pdf"):
            save_figure(plot(table), path.with_suffix(suffix))
    except (RKMError, DvcException, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Drew {path.with_suffix('.png')} and sweep.pdf from the {len(table)} rows of sweep.csv.")


def check_output(folder: Path) -> None:
    """Refuse to replace somebody else's files. A PNG is ours if our table lies beside it."""
    table, pdf = folder / "sweep.csv", folder / "sweep.pdf"
    if not (table.is_file() and table.read_bytes().startswith(HEADER_START)):
        check_absent(table)
        check_absent(folder / "sweep.png")
    if not (pdf.is_file() and f"/Creator ({CREATOR})".encode() in pdf.read_bytes()):
        check_absent(pdf)


def load_sweep(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise RKMError(f"There is no {path} to plot. Check --output, or run without --redraw.")
    table = pd.read_csv(path).fillna({"scheme": ""})
    return table if "strength" in table else table.assign(strength=1.0)  # as in release 1.0


def finished_runs(prefix: str, rev: str) -> dict[str, Experiment]:
    """Read the experiments by name, and warn of failed ones, of which DVC's queue says nothing."""
    rows = dvc.api.exp_show(revs=rev, force=True)
    named = [row for row in rows if (row["Experiment"] or "").startswith(prefix)]
    done = {row["Experiment"]: row["rev"] for row in named if row["State"] in (None, "Success")}
    left = sorted({row["Experiment"] for row in named} - done.keys())
    if left:
        print(f"Warning: {', '.join(left)} failed or did not run. See `dvc queue logs <name>`.")
    if not done:
        raise RKMError(
            f"No finished experiment of {rev} has a name that starts with {prefix!r}. Check "
            "--name or, if you have committed since, give their commit with --rev."
        )
    return {name: _read(commit) for name, commit in sorted(done.items())}


def _read(rev: str) -> Experiment:
    with TemporaryDirectory() as folder:
        path = Path(folder, "params.yaml")
        path.write_bytes(dvc.api.read("params.yaml", rev=rev, mode="rb"))
        params = flattened(load_params(path))
    return params, json.loads(dvc.api.read(files.SUMMARY.as_posix(), rev=rev))


def tabulate(runs: dict[str, Experiment]) -> pd.DataFrame:
    """Return a row for each method, scheme, rate, seed and strength. Schemes share baselines."""
    first = next(iter(runs))
    shared, _ = runs[first]
    rows = []
    for name, (params, summary) in runs.items():
        keys = differing_keys(params, shared, FREE)
        if keys:
            raise RKMError(
                f"The experiments {first} and {name} differ in {', '.join(keys)}, so they cannot "
                "share a plot. Remove one with `dvc exp remove`, or give a longer --name."
            )
        kernel = (kid for kid in KERNEL_DISTANCES if f"robust.{kid}" in summary)
        metrics = distance_in(summary, "robust."), *DETECTION_METRICS, *kernel
        for method in files.METHODS:
            row = {"method": method, "scheme": _scheme_label(params) if method == "robust" else ""}
            row |= {"rate": params[RATE], "seed": params["seed"], "strength": params[STRENGTH]}
            rows.append(row | {metric: summary.get(f"{method}.{metric}") for metric in metrics})
    table = pd.DataFrame(rows).drop_duplicates(ROW_KEYS).sort_values(ROW_KEYS, ignore_index=True)
    return table.astype(dict.fromkeys(table.columns.drop(ROW_KEYS), float))


def _scheme_label(params: dict[str, Any]) -> str:
    """Add a scheme's own parameters to its name, so that each setting gets a line of its own."""
    settings = [f"{name}={value}" for name, value in sorted(params[SCHEME_PARAMS].items())]
    return " ".join([params[SCHEME], *settings])


def plot(table: pd.DataFrame) -> Figure:
    """Plot the distance and F1 against the rate, or against the strength if only that varies.

    If both vary, each strength has a row of panels.
    """
    by_strength = table.strength.nunique() > 1 and table.rate.nunique() == 1
    across = "strength" if by_strength else "rate"
    parts = dict(list(table.groupby("rate" if by_strength else "strength")))
    figure = Figure(figsize=(9, 0.6 + 3.3 * len(parts)), layout="constrained")
    grid = figure.subplots(len(parts), 2, sharex=True, sharey="col", squeeze=False)
    distance = distance_in(table)
    if table[distance].isna().all():  # The test set is too small for any distance but KID.
        distance = next((kid for kid in KERNEL_DISTANCES if kid in table), distance)
    name = "Kernel distance" if distance in KERNEL_DISTANCES else "Fréchet distance"
    schemes = sorted(set(table.scheme) - {""}, key=lambda name: (name != "profile", name))
    for (strength, rows), (left, right) in zip(parts.items(), grid, strict=True):
        at = f", at strength {strength:g}" if len(parts) > 1 else ""
        _plot_methods(left, rows, schemes, across, distance)
        _plot_methods(right, rows, schemes, across, "f1")
        left.set(title=f"Samples{at}: lower is better", ylabel=f"{name} ({distance})")
        right.set(title=f"Outliers found{at}: higher is better", ylabel="F1", ylim=(-0.04, 1.04))
        if not left.lines:
            note = "Too few test images or samples"
            left.text(0.5, 0.5, note, ha="center", transform=left.transAxes)
    left.set_ylim(min(0, table[distance].min()))
    for axes in grid[-1]:
        axes.set_xlabel(AXIS_LABELS[across])
        if not by_strength:
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    lines = {line.get_label(): line for axes in grid.flat for line in axes.lines}
    if lines:
        columns = 5 if max(len(str(label)) for label in lines) < 25 else 2
        legend = figure.legend(
            handles=list(lines.values()), loc="outside lower center", ncols=columns, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # A user's dollar signs start no formula.
    return figure


def _plot_methods(
    axes: Axes, table: pd.DataFrame, schemes: list[str], across: str, metric: str
) -> None:
    """Draw each method's mean over the seeds as a line, and their range as a band."""
    lines = []
    for method, marker in BASELINES.items():
        lines.append((LABELS[method], table[table.method == method], "0.55", marker))
    for name, colour in zip(schemes, cycle(COLOURS)):
        lines.append((f"Robust, scheme {name}", table[table.scheme == name], colour, "D"))
    for label, rows, colour, marker in lines:
        each = rows.dropna(subset=metric).groupby(across)[metric].agg(["mean", "min", "max"])
        if len(each):
            axes.plot(each["mean"], color=colour, marker=marker, markersize=5, label=label)
            axes.fill_between(each.index, each["min"], each["max"], color=colour, alpha=0.15, lw=0)
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    main()
