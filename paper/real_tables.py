"""The tables of the scan on sets that people have labelled, from `metrics/real/`."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from paper.benchmark_tables import FORMATS, shown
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
    Task("… when they are 60%", "phone_photos", "60% bad", false="good", is_headline=False),
    Task("Retinas that experts rejected", "retinas", "whole set", false="good"),
    Task("Junk among cats and dogs", "pets", "whole set"),
    Task("Near duplicates in CIFAR-10", "cifar_copies", "copies", "near_duplicate"),
    Task("… very similar pairs", "cifar_copies", "copies", "very_similar", is_headline=False),
    Task("Crowd labels of CIFAR-10, 9% wrong", "cifar_labels", "folders"),
    Task("… 17% wrong", "cifar_labels", "labels_single"),
    Task("… 41% wrong", "cifar_labels", "labels_worst"),
    Task("… none wrong", "cifar_labels", "true labels", is_headline=False),
)
# Of the rows that the benchmark writes for parts of the scan, the tables show these.
OURS = {
    "rkm": "`rkm`",
    "rkm, any check": "`rkm`, any check",
    "rkm, similar_group": "`rkm`, `similar_group`",
}
FORMS = {
    "found": FORMATS["recall"],
    "false": FORMATS["false_flags"],
    "f1": FORMATS["f1"],
    "auc": FORMATS["auc"],
    "rank_correlation": ".2f",
}


def measured(metrics: Path, task: Task, column: str = "value") -> pd.DataFrame:
    """Return a row for each tool, and a column for each of `FORMS`, with NaN where it has none."""
    table = pd.read_csv(metrics / f"real/{task.file}.csv", index_col="case").loc[[task.case]]
    table = table[table.tool.isin(OURS) | ~table.tool.str.startswith("rkm")]
    wide = table.pivot_table(column, "tool", "measure", sort=False)
    return wide.rename(columns={task.found: "found", task.false: "false"}).reindex(columns=FORMS)


def real(metrics: Path) -> str:
    rows = []
    for task in TASKS:
        counts = measured(metrics, task, "n").loc["rkm"]
        start = [task.title, shown(counts["found"], ",.0f"), shown(counts["false"], ",.0f")]
        for tool, values in measured(metrics, task).iterrows():
            cells = (shown(values[key], form) for key, form in FORMS.items())
            rows.append([*start, OURS.get(tool, tool), *cells])
            start = [""] * len(start)
    header = ["Task", "Bad", "Good", "Tool", "Found", "False", "F1", "AUC", "Rank correlation"]
    return markdown_table(header, rows)


def scan_headlines(metrics: Path) -> str:
    """The best peer is that of the highest F1 or, for copies, the one that finds the most."""
    rows = []
    for task in (task for task in TASKS if task.is_headline):
        table = measured(metrics, task)
        peers = table[~table.index.isin(OURS)]
        best = peers.sort_values(["f1", "found"], ascending=False).index[0]
        ours, theirs = (
            [shown(table[key][tool], FORMS[key]) for key in ("found", "false", "f1")]
            for tool in ("rkm", best)
        )
        rows.append([task.title, *ours, best, *theirs])
    measures = ["Found", "False", "F1"]
    return markdown_table(["`rkm scan` on real faults", *measures, "Best peer", *measures], rows)


def gate_copies(metrics: Path) -> str:
    table = pd.read_csv(metrics / "gate/cifar_copies.csv")
    table["cell"] = table.found.astype(str) + " of " + table.n.astype(str)
    kinds = {"near_duplicate": "Near duplicates", "very_similar": "Very similar", "other": "Others"}
    rows = [
        [part.capitalize(), method.capitalize(), *own.set_index("kind").cell[list(kinds)]]
        for (part, method), own in table.groupby(["part", "method"], sort=False)
    ]
    return markdown_table(["Part", "Method", *kinds.values()], rows)


def gate_cost(metrics: Path) -> str:
    table = pd.read_csv(metrics / "gate/cost.csv", index_col="reference").drop(columns="batch")
    rows = [[f"{size:,} images", *map("{:.1f}".format, own)] for size, own in table.iterrows()]
    ratios = table.iloc[-1] / table.iloc[0]
    rows.append(["The larger over the smaller", *map("{:.2f}".format, ratios)])
    return markdown_table(["Reference", *map(str.capitalize, table.columns)], rows)


TABLES = (gate_copies, gate_cost, real, scan_headlines)
