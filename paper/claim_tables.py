"""The tables of `docs/paper.md`: the paper's claims, the ablation, and disentanglement.

Each function in TABLES takes the folder `metrics/`, and returns one table as Markdown.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from paper import published
from paper.benchmark_tables import with_deviation
from paper.markup import markdown_table
from paper.results import PAPER_SCHEME, load_table

SETS = {"mnist": "MNIST", "fashion_mnist": "Fashion"}
DRAWN_SETS = ("sprites", "rooms")
MIN_RECALL = 0.9  # With this share on every seed, the outliers count as found.
FORMS = {"recall": ".2f", "fd": ".1f", "denoising_mae": ".3f", "forest_disentanglement": ".2f"}
# The pipeline has these names for the measures of `benchmarks.recipe` and `.disentanglement`.
FROM_PIPELINE = {
    "fd_resnet18": "fd",
    "denoise_mae": "denoising_mae",
    "dci_forest_disentanglement": "forest_disentanglement",
}
CHANGES = {
    "paper": "The paper's recipe, clipped",
    "schedule": "Adam at 0.002, batches of 50, 5 + 25 epochs",
    "constant_eigenvectors": "Constant eigenvectors, and no J",
    "start_at_mean": "The decoder starts at the mean pixel",
    "ssim": "SSIM in the loss",
    "profile": "The scheme `profile`",
    "rounds": "Up to four rounds",
    "mixture": "Samples from a mixture",
    "search": "Denoising by latent search",
}
MODELS = {
    ("robust", "rotated"): "Robust",
    ("gen_rkm", "rotated"): "No weights",
    ("robust", "principal"): "Robust, not rotated",
    ("robust_without_isomap", "rotated"): "Robust, without Isomap",
    ("robust_without_isomap", "principal"): "Robust, with neither",
}


def claims(metrics: Path) -> str:
    files = (
        metrics / f"recipe/{part}-{name}.csv" for part in ("readings", "vaes") for name in SETS
    )
    literal = pd.concat(map(pd.read_csv, files), ignore_index=True)
    is_vae = literal.method.str.endswith("vae")
    pipeline = _pipeline_runs(metrics)
    columns = literal[literal.clipped], literal[~literal.clipped | is_vae], pipeline
    mae = published.MNIST_MAE
    tests: dict[str, Callable[[pd.DataFrame], str]] = {
        "The outliers are found (recall)": _found,
        "Weights improve the samples (FD)": lambda runs: _compared(runs, "fd", ["gen_rkm"]),
        "The samples beat both VAEs' (FD)": lambda runs: _compared(runs, "fd", ["vae", "beta_vae"]),
        "Weights improve denoising (MAE)": lambda runs: _compared(
            runs, "denoising_mae", ["gen_rkm"]
        ),
    }
    rows = []
    for claim, test in tests.items():
        for name, title in SETS.items():
            is_published = name == "mnist" and "MAE" in claim
            theirs = f"{mae['robust']} against {mae['gen_rkm']}" if is_published else ""
            verdicts = (test(runs[runs.dataset == name]) for runs in columns)
            rows.append([claim if name == "mnist" else "", title, *verdicts, theirs])
    rows += _disentanglement_claims(metrics, pipeline)
    header = ["Claim", "Set", "The paper's method", "The same, unclipped and weighed early", "Ours"]
    return markdown_table([*header, "Published"], rows)


def _disentanglement_claims(metrics: Path, pipeline: pd.DataFrame) -> Iterator[list[str]]:
    theirs = pipeline[pipeline.method != "robust"].replace({"method": {PAPER_SCHEME: "robust"}})
    for name in DRAWN_SETS:
        ours = pd.read_csv(metrics / f"disentanglement/{name}.csv").query("axes == 'rotated'")
        paper, own = (
            _compared(runs, "forest_disentanglement", ["gen_rkm"], higher_is_better=True)
            for runs in (theirs[theirs.dataset == name], ours)
        )
        claim = "Weights disentangle (D by a forest)" if name == DRAWN_SETS[0] else ""
        yield [claim, f"`{name}`", paper, "", own, ""]


def _found(runs: pd.DataFrame) -> str:
    recall = runs[runs.method == "robust"].recall
    return f"{_verdict(recall >= MIN_RECALL)}: {recall.mean():.2f}"


def _compared(
    runs: pd.DataFrame, measure: str, rivals: list[str], higher_is_better: bool = False
) -> str:
    """Compare the robust model with its best rival, on the seeds that all of them have.

    A lead that is too small for the printed digits does not count.
    """
    values = runs.pivot(index="seed", columns="method", values=measure)[
        ["robust", *rivals]
    ].dropna()
    form = FORMS[measure]
    rival = values[rivals].max(axis=1) if higher_is_better else values[rivals].min(axis=1)
    lead = (values.robust - rival).map(lambda value: float(format(value, form)))
    wins = lead > 0 if higher_is_better else lead < 0
    return f"{_verdict(wins)}: {values.robust.mean():{form}} against {rival.mean():{form}}"


def _verdict(holds: pd.Series) -> str:
    if holds.all():
        return "**Yes**"
    return f"On {holds.sum()} of {len(holds)} seeds" if holds.any() else "**No**"


def _pipeline_runs(metrics: Path) -> pd.DataFrame:
    """Return the table of `make paper` with a row for each run, as the benchmarks have it."""
    values = [
        (result.dataset, result.method, seed, result.metric, float(value))
        for result in load_table(metrics / "paper").results
        if not result.setting
        for seed, value in enumerate(result.by_seed.split())
    ]
    keys = ["dataset", "method", "seed"]
    table = pd.DataFrame(values, columns=[*keys, "metric", "value"])
    runs = table.pivot(index=keys, columns="metric", values="value")
    return runs.rename(columns=FROM_PIPELINE).reset_index()


def ablation(metrics: Path) -> str:
    runs = pd.read_csv(metrics / "recipe/ablation-mnist.csv", index_col="change")
    forms = {"recall": ".2f", "false_flags": ".1%", "held_out_mse": ".4f"}
    rows = []
    for change, label in CHANGES.items():
        each = runs.loc[[change]]
        means = (format(each[key].mean(), form) for key, form in forms.items())
        spread = (with_deviation(each[key], FORMS[key]) for key in ("fd", "denoising_mae"))
        rows.append([label, *means, *spread])
    header = ["Change", "Found", "False", "Held-out MSE", "FD", "Denoising MAE"]
    return markdown_table(header, rows)


def disentanglement(metrics: Path) -> str:
    """Show the lowest D or C of any seed."""
    endings = {"Forest": ("forest", ""), "Lasso": ("lasso", "")}
    endings["Lasso, hues shifted"] = "lasso", "_shifted"
    rows = []
    for name in DRAWN_SETS:
        table = pd.read_csv(metrics / f"disentanglement/{name}.csv")
        models = dict(list(table.groupby(["method", "axes"])))
        for place, key in enumerate(each for each in MODELS if each in models):
            lowest = (
                models[key].filter(regex=f"^{regressor}_(disentanglement|completeness){ending}$")
                for regressor, ending in endings.values()
            )
            cells = ("" if each.empty else f"{each.min(axis=None):.2f}" for each in lowest)
            rows.append(["" if place else f"`{name}`", MODELS[key], *cells])
    return markdown_table(["Set", "Model", *endings], rows)


TABLES = (claims, ablation, disentanglement)
