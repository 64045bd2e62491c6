"""The tables of learning from decisions, from `metrics/feedback/`."""

from pathlib import Path

import pandas as pd

from paper.benchmark_tables import shown
from paper.markup import markdown_table

# Each row's title, its file, and its case. None stands for the mean of all the file's cases.
SETS = (
    ("Retinas, held-out third", "retinas", "held-out"),
    ("… whole", "retinas", "whole"),
    ("Junk among cats and dogs, held-out third", "pets", "held-out"),
    ("… whole", "pets", "whole"),
    ("Poor phone photos, held-out third", "phone_photos", "held-out"),
    ("… whole", "phone_photos", "whole"),
    ("Flowers with held-out kinds of damage", "planted", None),
    ("Defective tiles, without the check `defect`", "tiles", "defective"),
    ("CIFAR-10 with one class unwanted", "cifar10", None),
)


def runs(metrics: Path, file: str, case: str | None = None) -> pd.DataFrame:
    table = pd.read_csv(metrics / f"feedback/{file}.csv")
    return table if case is None else table[table.case == case]


def _found(table: pd.DataFrame) -> list[str]:
    """Return how many bad images there are, and how many of them each reviewer has seen."""
    careful, careless = table[table.slips == 0], table[table.slips > 0]
    means = [careful.bad.mean()]
    for views in (50, 100):
        means.append(careful[f"fixed_{views}"].mean())
        means += [each[f"learning_{views}"].mean() for each in (careful, careless)]
    return [f"{round(mean, 1):g}" for mean in means]


def _header(first: str) -> list[str]:
    kinds = ["Learning", "… with slips"]
    return [first, "Bad", "In 50 views: fixed", *kinds, "In 100 views: fixed", *kinds]


def feedback(metrics: Path) -> str:
    rows = [[title, *_found(runs(metrics, file, case))] for title, file, case in SETS]
    return markdown_table(_header("Set"), rows)


def feedback_by_class(metrics: Path) -> str:
    rows = [[str(name), *_found(each)] for name, each in runs(metrics, "cifar10").groupby("case")]
    return markdown_table(_header("Unwanted"), rows)


def feedback_findings(metrics: Path) -> str:
    rows = []
    for title, file, case in SETS:
        table = runs(metrics, file, case)
        cells = []
        for each in (table[table.reviewer == "examples"], table[table.slips == 0]):
            precision = each.true.sum() / each.suspects.sum() if each.suspects.any() else None
            cells += [
                f"{each.left.mean():.0f}",
                f"{each.suspects.mean():.1f}",
                shown(precision, ".2f"),
            ]
        rows.append([title, *cells])
    kinds = ["Named", "Precision"]
    header = ["Set", "After six rejections: bad left", *kinds, "After 50 views: bad left", *kinds]
    return markdown_table(header, rows)


def feedback_labels(metrics: Path) -> str:
    means = runs(metrics, "labels").mean(numeric_only=True)
    header = [
        "Misplaced",
        "Flagged by the check",
        "… rightly",
        "Added by six relabels",
        "… rightly",
    ]
    columns = ["left", "flagged", "flagged_true", "suspects", "true"]
    return markdown_table(header, [[f"{means[name]:.1f}" for name in columns]])


def feedback_speed(metrics: Path) -> str:
    rows = [
        [f"{x.images:,}", f"{x.decisions:,}", f"{x.seconds:.2f}", f"{x.mb:.0f}"]
        for x in runs(metrics, "speed").itertuples()
    ]
    return markdown_table(["Images", "Decisions", "Seconds", "Further memory, MB"], rows)


TABLES = (feedback, feedback_by_class, feedback_findings, feedback_labels, feedback_speed)
