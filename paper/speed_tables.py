"""The tables of `docs/speed.md` that compare machines.

Each function in TABLES takes the folder `metrics/`, and returns one table as Markdown.
"""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from paper.benchmark_tables import shown
from paper.markup import markdown_table


def training_speed(metrics: Path) -> str:
    """Show all that `benchmarks.speed` has recorded, with a column for each machine."""
    columns: dict[str, dict[str, float]] = defaultdict(dict)
    for path in sorted(metrics.glob("speed/*.csv")):
        for row in pd.read_csv(path).itertuples():
            machine = f"{row.processor}, {row.threads} threads, {row.precision}"
            columns[machine][row.measure] = row.value
    measures = dict.fromkeys(measure for column in columns.values() for measure in column)
    rows = []
    for measure in measures:
        rows.append([measure, *(shown(column.get(measure), ",.4g") for column in columns.values())])
    return markdown_table(["Measure", *columns], rows)


def scan_costs(metrics: Path) -> str:
    files = {"Xeon with AMX": "flowers-costs", "Xeon without": "flowers-costs-without-amx"}
    measures = {
        "plain embedding, s": ("Plain DINOv2-small embedding, seconds", ".0f"),
        "first scan, s": ("First scan, seconds", ".0f"),
        "scan after 1% more files, s": ("Rescan with 1% more files, seconds", ".0f"),
        "CleanVision, s": ("CleanVision, which runs no network, seconds", ".0f"),
        "peak memory on 12-megapixel JPEGs, GB": ("Peak GB on 40 JPEGs of 12 megapixels", ".1f"),
    }
    runs = [pd.read_csv(metrics / f"photos/{x}.csv", index_col=0).value for x in files.values()]
    rows = []
    for key, (label, form) in measures.items():
        rows.append([label, *(shown(run.get(key), form) for run in runs)])
    return markdown_table(["Measure", *files], rows)


TABLES = (training_speed, scan_costs)
