"""The table of generators that were trained on sets with real faults, from `metrics/dirt/`."""

from pathlib import Path

import pandas as pd

from paper.benchmark_tables import shown, with_deviation
from paper.markup import markdown_table

SETS = {"retinas": "Retinas", "pets": "Cats and dogs"}
METHODS = {
    "unweighted": "No weights",
    "paper": "The paper's scheme",
    "profile": "Ours",
    "datalab": "Dropping Datalab's outliers",
    "truth": "Weights from the truth",
}
MEANS = {
    "Near bad": ("near_bad", ".1%"),
    "Found": ("recall", ".2f"),
    "False": ("false_flags", ".1%"),
}


def real_dirt(metrics: Path) -> str:
    rows = []
    for name, title in SETS.items():
        table = pd.read_csv(metrics / f"dirt/{name}.csv", index_col="method")
        table["kid"] *= 1000
        unweighted = table.loc[["unweighted"]].set_index("seed").kid
        table["change"] = table.kid - table.seed.map(unweighted)
        table.loc["unweighted", ["change", "recall", "false_flags"]] = None
        for place, (method, label) in enumerate(METHODS.items()):
            runs = table.loc[[method]]
            kids = with_deviation(runs.kid, ".1f"), with_deviation(runs.change, "+.1f")
            means = (shown(runs[key].mean(), form) for key, form in MEANS.values())
            rows.append(["" if place else title, label, *kids, *means])
    return markdown_table(["Set", "Method", "KID × 1000", "Change", *MEANS], rows)


TABLES = (real_dirt,)
