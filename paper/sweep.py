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
from paper.records import differing_keys
from paper.tables import distance_in
from rkm.experiments.figures import save_figure
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from stages.figures import LABELS
from stages.support import files
from stages.support.params import load_params
from stages.support.runner import prepare_process

RATE, SCHEME, SCHEME_PARAMS = "contaminate.fraction", "reweight.scheme", "reweight.scheme_params"
FREE = {RATE, SCHEME, SCHEME_PARAMS, "seed", "device"}  # A sweep's runs may differ in these only.
ROW_KEYS = ["method", "scheme", "rate", "seed"]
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
    options = parser.parse_args(arguments)
    try:
        prepare_process()
        check_output(options.output)
        runs = finished_runs(options.name, options.rev)
        table = tabulate(runs)
        params, _ = next(iter(runs.values()))
        title = f"{params['dataset']} with {params['contaminate.kind']}"
        with atomic_path(options.output / "sweep.csv") as scratch:
            table.to_csv(scratch, index=False, lineterminator="\n")
        save_figure(plot(table, title), options.output / "sweep.png")
    except (RKMError, DvcException, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Wrote {options.output / 'sweep.png'} and sweep.csv, from {len(runs)} experiments.")


def check_output(folder: Path) -> None:
    """Refuse to replace somebody else's files. A plot is ours if our table lies beside it."""
    table = folder / "sweep.csv"
    if not (table.is_file() and table.read_bytes().startswith(",".join(ROW_KEYS).encode())):
        check_absent(table)
        check_absent(folder / "sweep.png")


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
    """Return a row for each method, scheme, rate and seed. All schemes share their baselines."""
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
        metrics = distance_in(summary, "robust."), *DETECTION_METRICS
        for method in files.METHODS:
            row = {"method": method, "scheme": _scheme_label(params) if method == "robust" else ""}
            row |= {"rate": params[RATE], "seed": params["seed"]}
            rows.append(row | {metric: summary.get(f"{method}.{metric}") for metric in metrics})
    table = pd.DataFrame(rows).drop_duplicates(ROW_KEYS).sort_values(ROW_KEYS, ignore_index=True)
    return table.astype(dict.fromkeys(table.columns.drop(ROW_KEYS), float))


def _scheme_label(params: dict[str, Any]) -> str:
    """Add a scheme's own parameters to its name, so that each setting gets a line of its own."""
    settings = [f"{name}={value}" for name, value in sorted(params[SCHEME_PARAMS].items())]
    return " ".join([params[SCHEME], *settings])


def plot(table: pd.DataFrame, title: str) -> Figure:
    """Plot the distance and F1 against the rate. Lines are means, and bands span the seeds."""
    distance = distance_in(table)
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    schemes = sorted(set(table.scheme) - {""}, key=lambda name: (name != "profile", name))
    lines = []
    for method, marker in BASELINES.items():
        lines.append((LABELS[method], table[table.method == method], "0.55", marker))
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
        axes.set_xlabel("Share of the training images that are corrupted")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.spines[["top", "right"]].set_visible(False)
    seeds = ", ".join(map(str, sorted(set(table.seed))))
    figure.suptitle(f"{title}, seeds: {seeds}", weight="bold")
    if not left.lines:
        note = "Too few test images or samples"
        left.text(0.5, 0.5, note, ha="center", transform=left.transAxes)
    handles = list(left.lines or right.lines)
    if handles:
        figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)
    return figure


if __name__ == "__main__":
    main()
