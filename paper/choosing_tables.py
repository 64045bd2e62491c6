"""The tables of the export's splits and best images, from `metrics/choosing/`."""

from pathlib import Path

import pandas as pd

from paper.benchmark_tables import shown
from paper.markup import markdown_table

WORDS = {
    "default": "Default",
    "exclude none": "`--exclude none`",
    "rkm": "`rkm`",
    "by similar_group": "by `similar_group` alone",
}
PICKED_SETS = {"phone_photos": "Phone photos", "flowers": "Flowers", "retinas": "Retinas"}


def export_splits(metrics: Path) -> str:
    table = pd.read_csv(metrics / "choosing/split.csv").replace(WORDS)
    columns = {
        "Pairs parted": ("parted", ".1%"),
        "… at worst": ("worst", ".1%"),
        "… of the held-out pairs": ("held_out", ".1%"),
        "Share off by, at worst": ("share_error", ".1%"),
        "Moved": ("moved", ".0f"),
        "Accuracy": ("accuracy", ".3f"),
    }
    return _by_case(table, ["Export", "Split"], columns)


def export_best(metrics: Path) -> str:
    parts = []
    for name, title in PICKED_SETS.items():
        part = pd.read_csv(metrics / f"choosing/{name}.csv").replace(WORDS)
        titles = part.case.map({"whole set": title, "held out": "… held out"})
        counts = part["count"].astype(str) + " of " + part.of.map("{:,}".format)
        parts.append(part.assign(case=titles + ", " + counts))
    table = pd.concat(parts)
    columns = {
        "`quality`": ("quality", ".1f"),
        "Opinion": ("opinion", ".1f"),
        "Bad": ("bad", ".1%"),
        "Nearest, DINOv2": ("dinov2", ".3f"),
        "… ResNet-18": ("resnet18", ".3f"),
    }
    # The retinas' scores are grades, and no opinions on the scale of `quality`.
    table["opinion"] = table.opinion.where(table.quality.notna())
    return _by_case(table, ["Set", "Pick"], columns)


def export_choosing_speed(metrics: Path) -> str:
    table = pd.read_csv(metrics / "choosing/speed.csv")
    rows = [[f"{value:,.0f}" for value in row] for row in table.itertuples(index=False)]
    return markdown_table(["Images", "Seconds to split", "… to pick a tenth"], rows)


def _by_case(table: pd.DataFrame, header: list[str], columns: dict[str, tuple[str, str]]) -> str:
    """Return a row for each case and tool, with the case named in its first row only."""
    table = table.assign(case=table.case.mask(table.case.duplicated(), ""))
    rows = [
        [row.case, row.tool, *(shown(row[key], form) for key, form in columns.values())]
        for _, row in table.iterrows()
    ]
    return markdown_table([*header, *columns], rows)


TABLES = (export_splits, export_best, export_choosing_speed)
