"""The one table that sets all methods and settings side by side, as Markdown, CSV and LaTeX."""

import csv
import io
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from paper.markup import latex_table, markdown_table, markdown_text
from paper.results import Result, Table
from paper.tables import COLUMNS, DISTANCES, KERNEL_DISTANCES, entry, setting_label
from rkm.io.tables import as_text
from rkm.utils.errors import RKMError

METRICS = (
    *DISTANCES,
    *KERNEL_DISTANCES,
    "reconstruction_mse",
    "denoise_mae",
    "recall",
    "false_flags",
)
NOTE = "Written by `make paper`. Each figure is the mean ± the standard deviation over the seeds."
# Each file starts with its mark, by which a later run knows that it may replace the file.
MARKS = {
    "comparison.md": "<!-- Written by `make paper`.",
    "comparison.csv": "dataset,method,setting,seeds_planned",
    "comparison.tex": "% Written by `make paper`.",
}
SHARED = "all"  # This is the setting of a row that is the same in all of its data set's settings.


class Row(NamedTuple):
    dataset: str
    method: str
    setting: str
    seeds: int  # how many were planned
    results: list[Result | None]  # one for each metric


def comparison_files(table: Table, metrics: Sequence[str] | None) -> dict[str, str]:
    """Return the text of each file in MARKS. `metrics` are the columns, or None for the usual."""
    measured = list(dict.fromkeys(result.metric for result in table.results))
    unknown = [metric for metric in metrics or () if metric not in measured]
    if unknown:
        raise RKMError(
            f"--metrics {unknown[0]} was not measured. Choose among {', '.join(measured)}, and add "
            "--redraw, which runs nothing again."
        )
    metrics = [metric for metric in dict.fromkeys(metrics or METRICS) if metric in measured]
    rows = rows_of(table, metrics)
    labels = ["Data set", "Method", "Setting"][: 3 if any(row.setting for row in rows) else 2]
    header = [*labels, *metrics]
    cells = [_cells(row, len(labels)) for row in rows]
    markdown = markdown_table(
        list(map(markdown_text, header)), (list(map(markdown_text, line)) for line in cells)
    )
    latex = latex_table(header, (group for _, group in groupby(cells, lambda x: x[0])), len(labels))
    return {
        "comparison.md": f"<!-- {NOTE} -->\n\n{markdown}\n",
        "comparison.csv": _as_csv(rows, metrics),
        "comparison.tex": f"% {NOTE}\n% It needs \\usepackage{{booktabs}}.\n{latex}\n",
    }


def rows_of(table: Table, metrics: Sequence[str]) -> list[Row]:
    """Return a row for each data set, method and setting.

    Settings that change only the robust method share their baselines, which then stand once.
    """
    found = {(r.dataset, r.setting, r.method, r.metric): r for r in table.results}
    rows = []
    for dataset, group in groupby(table.settings, lambda key: key.dataset):
        keys = list(group)
        for method in COLUMNS:
            own = []
            for key in keys:
                results = [found.get((*key, method, metric)) for metric in metrics]
                seeds = len(table.settings[key].seeds)
                own.append(Row(dataset, method, setting_label(key, table), seeds, results))
            values = {tuple(each and each.by_seed for each in row.results) for row in own}
            if method != "robust" and len(own) > 1 and len(values) == 1:
                own = [own[0]._replace(setting=SHARED)]
            rows += [row for row in own if any(row.results)]
    return rows


def _cells(row: Row, labels: int) -> list[str]:
    names = [row.dataset, COLUMNS[row.method].replace("`", ""), row.setting]
    return [
        *names[:labels],
        *(entry(result, row.seeds, with_published=False) for result in row.results),
    ]


def _as_csv(rows: list[Row], metrics: Sequence[str]) -> str:
    """Give the mean and the deviation a column each, so that they stay numbers."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [f"{metric}.{part}" for metric in metrics for part in ("mean", "std")]
    writer.writerow([*MARKS["comparison.csv"].split(","), *columns])
    for row in rows:
        pairs = ((each.mean, each.std) if each else (None, None) for each in row.results)
        numbers = ("" if value is None else f"{value:.5g}" for pair in pairs for value in pair)
        writer.writerow([row.dataset, row.method, as_text(row.setting), row.seeds, *numbers])
    return text.getvalue()
