"""Tables of the pipeline's runs: the recorded one, the paper's and the sweep."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from paper.archive import load_table
from paper.docs.benchmarks import shown
from paper.results import PAPER_SCHEME
from paper.tables import COLUMNS, DISTANCES, distance_in, entry, markdown_table
from stages.support.excerpt import LABELS
from stages.support.files import METHODS


def summary(metrics: Path) -> dict[str, Any]:
    """With each method's distance also as `<method>.distance`, whatever its network."""
    found = json.loads((metrics / "summary.json").read_bytes())
    name = distance_in(found, "robust.")
    return found | {f"{method}.distance": found[f"{method}.{name}"] for method in METHODS}


def recorded_run(metrics: Path) -> str:
    found = summary(metrics)
    columns = {
        f"FD, {found['distance.features']}": ("distance", ".1f"),
        "Reconstruction MSE": ("reconstruction_mse", ".4f"),
        "Denoising MAE": ("denoise_mae", ".3f"),
        "… by projection": ("projection_mae", ".3f"),
        "Recall": ("recall", ".2f"),
        "False flags": ("false_flags", ".1%"),
        "AUC": ("auc", ".2f"),
    }
    rows = []
    for method, label in ({m: f"`{m}`" for m in METHODS} | {"median": "The median image"}).items():
        values = (shown(found.get(f"{method}.{key}"), form) for key, form in columns.values())
        rows.append([label, *values])
    return markdown_table(["Method", *columns], rows)


def paper_distances(metrics: Path) -> str:
    results, settings = load_table(metrics / "paper")
    found = {(r.dataset, r.method): r for r in results if r.metric in DISTANCES}
    methods, rows = [*METHODS, PAPER_SCHEME], []
    for name, run in settings.items():
        cells = (found.get((name, method)) for method in methods)
        count = f"{run.params['evaluate.samples']:,} × {run.params['evaluate.draws']}"
        rows.append([f"`{name}`", count, *(entry(r, len(run.seeds)) for r in cells)])
    return markdown_table(["Data set", "Samples × draws", *map(COLUMNS.get, methods)], rows)


def paper_outliers(metrics: Path) -> str:
    results, settings = load_table(metrics / "paper")
    found = {(r.dataset, r.method, r.metric): r for r in results}
    keys = [(m, key) for m in ("robust", PAPER_SCHEME) for key in ("recall", "false_flags")]
    rows = []
    for name, run in settings.items():
        cells = (found.get((name, *key)) for key in keys)
        rows.append([f"`{name}`", *(entry(r, len(run.seeds)) for r in cells)])
    header = ["Data set", "Recall", "False flags", "`scheme=paper`: recall", "… false flags"]
    return markdown_table(header, rows)


def sweep(metrics: Path) -> str:
    table = pd.read_csv(metrics / "sweep/sweep.csv")
    distance = distance_in(table)
    table["line"] = ("Robust, `" + table.scheme + "`").fillna(table.method.map(LABELS))
    rates, rows = sorted(set(table.rate)), []
    for metric, label, form in ((distance, "FD", ".1f"), ("f1", "F1", ".2f")):
        for line, means in table.pivot_table(metric, "line", "rate").iterrows():
            values = (shown(means.get(rate), form) for rate in rates)
            rows.append([label, line, *values])
    return markdown_table(["", "Method", *(f"{rate:.0%}" for rate in rates)], rows)


TABLES = (recorded_run, paper_distances, paper_outliers, sweep)
