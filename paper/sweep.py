"""Gather a sweep's DVC experiments into one table and one plot: `python -m paper.sweep`."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dvc.api
import pandas as pd
from dvc.exceptions import DvcException
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from paper.outputs import check_absent
from paper.plan import flattened
from paper.tables import distance_in
from rkm.genrkm.figures import save_figure
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from stages.support import files
from stages.support.console import escape_unprintable
from stages.support.excerpt import LABELS
from stages.support.params import load_params

RATE, SCHEME = "contaminate.fraction", "reweight.scheme"
FREE = {RATE, SCHEME, "seed", "device"}
CELL = ["method", "scheme", "rate", "seed"]
FINDINGS = ("f1", "recall", "false_flags")
BASELINES = {"vae": "o", "beta_vae": "s", "gen_rkm": "^"}  # with their markers; all are grey
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")

Run = tuple[dict[str, Any], dict[str, Any]]  # the parameters and the summary


def main(arguments: Sequence[str] | None = None) -> None:
    escape_unprintable()
    parser = ArgumentParser("python -m paper.sweep", description=__doc__)
    add = parser.add_argument
    add("--name", default="sweep", help="how the experiments' names start; default: sweep")
    add("--rev", default="HEAD", help="the commit that they were run from; default: HEAD")
    add("--output", type=Path, default=Path("metrics/sweep"), help="default: metrics/sweep")
    options = parser.parse_args(arguments)
    try:
        check_output(options.output)
        runs = finished_runs(options.name, options.rev)
        table, params = tabulate(runs), next(iter(runs.values()))[0]
        title = f"{params['dataset']} with {params['contaminate.kind']}"
        with atomic_path(options.output / "sweep.csv") as scratch:
            table.to_csv(scratch, index=False, lineterminator="\n")
        save_figure(plot(table, title), options.output / "sweep.png")
    except (RKMError, DvcException, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Wrote {options.output / 'sweep.png'} and sweep.csv, from {len(runs)} experiments.")


def check_output(folder: Path) -> None:
    """The plot is a sweep's own only if a sweep's table lies beside it."""
    table = folder / "sweep.csv"
    if not (table.is_file() and table.read_bytes().startswith(",".join(CELL).encode())):
        check_absent(table)
        check_absent(folder / "sweep.png")


def finished_runs(prefix: str, rev: str) -> dict[str, Run]:
    """DVC's queue ends well even if runs fail, so those are named here."""
    rows = dvc.api.exp_show(revs=rev, force=True)
    named = [row for row in rows if (row["Experiment"] or "").startswith(prefix)]
    done = {row["Experiment"]: row["rev"] for row in named if row["State"] in (None, "Success")}
    if left := sorted({row["Experiment"] for row in named} - done.keys()):
        print(f"Warning: {', '.join(left)} failed or did not run. See `dvc queue logs <name>`.")
    if not done:
        raise RKMError(
            f"No finished experiment of {rev} has a name that starts with {prefix!r}. Check "
            "--name or, if you have committed since, give their commit with --rev."
        )
    return {name: _read(commit) for name, commit in sorted(done.items())}


def _read(rev: str) -> Run:
    with TemporaryDirectory() as folder:
        path = Path(folder, "params.yaml")
        path.write_bytes(dvc.api.read("params.yaml", rev=rev, mode="rb"))
        params = flattened(load_params(path))
    return params, json.loads(dvc.api.read(files.SUMMARY.as_posix(), rev=rev))


def tabulate(runs: dict[str, Run]) -> pd.DataFrame:
    """A row for each method, scheme, rate and seed. Runs of two schemes share their baselines."""
    rows, (first, (shared, _)) = [], next(iter(runs.items()))
    for name, (params, summary) in runs.items():
        if keys := [key for key in params if key not in FREE and params[key] != shared[key]]:
            raise RKMError(
                f"The experiments {first} and {name} differ in {', '.join(keys)}, so they cannot "
                "share a plot. Remove one with `dvc exp remove`, or give a longer --name."
            )
        distance = distance_in(summary, "robust.")
        for method in files.METHODS:
            row = {"method": method, "scheme": params[SCHEME] if method == "robust" else ""}
            row |= {"rate": params[RATE], "seed": params["seed"]}
            rows.append(row | {k: summary.get(f"{method}.{k}") for k in (distance, *FINDINGS)})
    table = pd.DataFrame(rows).drop_duplicates(CELL).sort_values(CELL, ignore_index=True)
    return table.astype(dict.fromkeys(table.columns.drop(CELL), float))


def plot(table: pd.DataFrame, title: str) -> Figure:
    """Lines are means, and bands span the seeds."""
    distance = distance_in(table)
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    schemes = sorted(set(table.scheme) - {""}, key=lambda name: (name != "profile", name))
    lines = [(LABELS[m], table[table.method == m], "0.55", mark) for m, mark in BASELINES.items()]
    for index, name in enumerate(schemes):
        colour = COLOURS[index % len(COLOURS)]
        lines.append((f"Robust, scheme {name}", table[table.scheme == name], colour, "D"))
    for label, rows, colour, marker in lines:
        for axes, metric in ((left, distance), (right, "f1")):
            each = rows.dropna(subset=metric).groupby("rate")[metric].agg(["mean", "min", "max"])
            if len(each):
                axes.plot(each["mean"], color=colour, marker=marker, markersize=5, label=label)
                axes.fill_between(
                    each.index, each["min"], each["max"], color=colour, alpha=0.15, lw=0
                )
    left.set(title="Samples: lower is better", ylabel=f"Fréchet distance ({distance})", ylim=0)
    right.set(title="Outliers found: higher is better", ylabel="F1", ylim=(-0.04, 1.04))
    for axes in (left, right):
        axes.set_xlabel("Share of the training images that are spoiled")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(
        f"{title}, seeds: {', '.join(map(str, sorted(set(table.seed))))}", weight="bold"
    )
    if not left.lines:
        note = "Too few test images or samples"
        left.text(0.5, 0.5, note, ha="center", transform=left.transAxes)
    handles = list(left.lines or right.lines)
    if handles:
        figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)
    return figure


if __name__ == "__main__":
    main()
