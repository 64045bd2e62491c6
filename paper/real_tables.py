"""The tables of the scan on sets that people have labelled, from `metrics/real/`."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from paper.benchmark_tables import shown
from paper.markup import markdown_table


class Task(NamedTuple):
    """A case of `benchmarks.real`, and which of its measures stand for found and false."""

    title: str
    file: str
    case: str
    found: str = "recall"
    false: str = "false_flags"
    is_headline: bool = True


TASKS = (
    Task("Poor phone photos", "phone_photos", "whole set", false="good"),
    Task("Retinas that experts rejected", "retinas", "whole set", false="good"),
    Task("Junk among cats and dogs", "pets", "whole set"),
    Task("Near duplicates", "cifar_copies", "copies", "near_duplicate"),
    Task("Very similar pairs", "cifar_copies", "copies", "very_similar", is_headline=False),
    Task("Crowd labels, 9% wrong", "cifar_labels", "folders"),
    Task("Crowd labels, 41% wrong", "cifar_labels", "labels_worst", is_headline=False),
)
PEERS = ("CleanVision", "Datalab", "imagededup")  # Any other tool but rkm is a trivial baseline.
FORMS = {"found": ".2f", "false": ".1%", "f1": ".2f", "auc": ".3f"}


def measured(metrics: Path, task: Task, column: str = "value") -> pd.DataFrame:
    """Return a row for each tool, and a column for each of `FORMS`, with NaN where it has none."""
    table = pd.read_csv(metrics / f"real/{task.file}.csv", index_col="case").loc[[task.case]]
    table = table[~table.tool.str.startswith("rkm,")]  # Those rows are for parts of the scan.
    wide = table.pivot_table(column, "tool", "measure", sort=False)
    return wide.rename(columns={task.found: "found", task.false: "false"}).reindex(columns=FORMS)


def best(tools: pd.DataFrame) -> str:
    """Return the tool with the highest F1 or, for copies, the one that finds the most."""
    return str(tools.sort_values(["f1", "found"], ascending=False).index[0])


def real(metrics: Path) -> str:
    rows = []
    for task in TASKS:
        table = measured(metrics, task)
        others = table.drop("rkm")
        is_peer = others.index.str.startswith(PEERS)
        start = [task.title, shown(measured(metrics, task, "n").found["rkm"], ",.0f")]
        for tool in ("rkm", best(others[is_peer]), best(others[~is_peer])):
            cells = (shown(table[key][tool], form) for key, form in FORMS.items())
            rows.append([*start, "`rkm`" if tool == "rkm" else tool, *cells])
            start = ["", ""]
    return markdown_table(["Task", "Bad", "Tool", "Found", "False", "F1", "AUC"], rows)


def scan_headlines(metrics: Path) -> str:
    rows = []
    for task in (task for task in TASKS if task.is_headline):
        table = measured(metrics, task)
        other = best(table.drop("rkm"))
        ours, theirs = (
            [shown(table[key][tool], FORMS[key]) for key in ("found", "false")]
            for tool in ("rkm", other)
        )
        rows.append([task.title, *ours, other, *theirs])
    return markdown_table(["Fault", "Found", "False", "Best other tool", "Found", "False"], rows)


TABLES = (real, scan_headlines)
