"""The quality benchmark's tables and plot."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from rkm.experiments.figures import save_figure

MARKERS = {
    "ecod": "s",
    "isolation_forest": "^",
    "knn": "v",
    "pca": "D",
    "paper": "x",
}


def write_summary(detection: pd.DataFrame, generation: pd.DataFrame, folder: Path) -> None:
    save_figure(_plot(detection), folder / "auc.png")
    generation = generation.drop(columns=["suite", "kind", "fraction", "size"])
    for name, table in (("detection", detection), ("generation", generation)):
        table.to_csv(folder / f"{name}.csv", index=False, float_format="%.4g", lineterminator="\n")
    print(_headlines(detection).round(3).to_string())
    print(generation.round(3).to_string(index=False, na_rep="-"))


def _headlines(table: pd.DataFrame) -> pd.DataFrame:
    def over(query: str, column: str, how: str) -> pd.Series:
        return table.query(query).groupby("method", sort=False)[column].agg(how)

    rows = {}
    for suite in ("standard", "held_out"):
        for column, how in (("auc", "mean"), ("auc", "min"), ("f1", "mean")):
            rows[f"{suite}: {how} {column}"] = over(f"suite == '{suite}'", column, how)
    for rate in sorted(table.query("suite == 'rate'").fraction.unique()):
        rows[f"noise at {rate:.0%}: min f1"] = over(f"fraction == {rate}", "f1", "min")
    for name in table.dataset.unique():
        query = f"suite == 'subject' and dataset == '{name}'"
        rows[f"wrong subject, {name}: mean auc"] = over(query, "auc", "mean")
    for column in ("false_flags", "worst_class"):
        rows[f"clean: max {column}"] = over("suite == 'clean'", column, "max")
    return pd.DataFrame(rows).T


def _plot(table: pd.DataFrame) -> Figure:
    table = table.query("suite in ('standard', 'subject', 'seen', 'held_out')").copy()
    table.loc[table.suite == "subject", "kind"] = "wrong subject"
    table.loc[table.suite == "held_out", "kind"] += " *"
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True, squeeze=False)[0]
    for axes, (dataset, rows) in zip(panels, table.groupby("dataset", sort=False), strict=True):
        auc = rows.pivot_table("auc", "kind", "method", sort=False)
        axes.axvline(0.5, color="0.8", zorder=0)
        for method, marker in MARKERS.items():
            axes.plot(auc[method], auc.index, marker, markersize=5, alpha=0.7, label=method)
        axes.plot(auc["ours"], auc.index, "ko", markersize=8, fillstyle="none", mew=2, label="ours")
        axes.set(title=dataset, xlabel="AUC (0.5 is chance)")
        axes.grid(axis="y", color="0.92")
    panels[0].invert_yaxis()
    panels[0].set_ylabel("* held out from development")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=7)
    return figure
