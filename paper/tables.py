"""The page table.md, and the formatting that the docs' tables share with it."""

from collections.abc import Container
from typing import Any

from paper import published
from paper.markup import markdown_table, markdown_text
from paper.plan import PATH_KEYS
from paper.records import Record
from paper.results import PAPER_SCHEME, Key, Result, Settings, Table
from stages.figures import LABELS

COLUMNS = LABELS | {PAPER_SCHEME: "Robust, `scheme=paper`", "median": "Median image"}
DISTANCES = ("fid", "fd_resnet18", "fd_dinov2")
KERNEL_DISTANCES = ("kid", "kid_resnet18", "kid_dinov2")
BASE = "base"  # Beside others, the setting that has no name is shown under this one.
SECTIONS = {
    "Fréchet distance": (
        "Lower is better. Only `fid` is FID; distances on different features are not comparable. "
        "A `_std` is the deviation over one run's draws. A data set with too few test images or "
        "samples for its features has no distance.",
        [*DISTANCES, *(f"{name}_std" for name in DISTANCES)],
    ),
    "Kernel distance": (
        "Lower is better. It is unbiased, so it suits small test sets and may fall below zero. "
        "Only `kid` is on Inception's features.",
        list(KERNEL_DISTANCES),
    ),
    "Precision and recall of the samples": (
        "Higher is better.",
        ["sample_precision", "sample_recall"],
    ),
    "Denoising and reconstruction": (
        "Errors per pixel on held-out images; lower is better. `projection_mae` is the paper's way "
        "to denoise.",
        ["denoise_mae", "projection_mae", "reconstruction_mse"],
    ),
    "Outliers": (
        "`recall` is the share of outliers flagged, `false_flags` that of clean images.",
        ["auc", "recall", "false_flags", "f1"],
    ),
    "Disentanglement": (
        "On the grid of clean images, which overlaps the training images. Higher is better, "
        "except for informativeness, which is an error.",
        published.DCI_KEYS,
    ),
}
INTRODUCTION = (
    "Written by `make paper`. Each figure is the mean ± the standard deviation over the seeds. "
    "One in brackets is that of Pandey, Schreurs and Suykens (2020), given only where the data "
    "set, its contamination, the networks and the measure are the paper's."
)
STAND_INS = {
    "mnist_5k": "`mnist_5k` is a subset of 5,000 MNIST digits.",
    "cifar10_jpeg": "`cifar10_jpeg` is a part of CIFAR-10 that was recoded as JPEG.",
    "sprites": "`sprites` is drawn by this project and is not dSprites.",
    "rooms": "`rooms` is drawn by this project and is not 3DShapes.",
}


def as_markdown(table: Table, records: list[Record], figures: list[str]) -> str:
    """Return the page. `records` are the latest runs, of which the failed ones are listed."""
    datasets = {key.dataset for key in table.settings}
    notes = [note for name, note in STAND_INS.items() if name in datasets]
    blocks = ["# The paper's experiments", " ".join([INTRODUCTION, *notes])]
    failed = [(f"`{r.folder.name}`", markdown_text(r.error)) for r in records if r.error]
    if failed:
        causes = markdown_table(["Run", "Cause"], failed)
        blocks += ["## Failed runs", "The means below lack these.", causes]
    for title, (note, metrics) in SECTIONS.items():
        if any(result.metric in metrics for result in table.results):
            blocks += [f"## {title}", note, _measured(table, metrics)]
    blocks += _not_comparable(table.settings)
    if figures:
        blocks += ["## Figures", *figures]
    blocks += ["## Settings", _parameters(table.settings), _provenance(table.settings)]
    return "\n\n".join(blocks) + "\n"


def _measured(table: Table, metrics: list[str]) -> str:
    found = {(r.key, r.metric, r.method): r for r in table.results if r.metric in metrics}
    methods = [method for method in COLUMNS if any(r.method == method for r in found.values())]
    rows = []
    for key, settings in table.settings.items():
        for metric in metrics:
            row = [found.get((key, metric, method)) for method in methods]
            if any(row):
                entries = [entry(result, len(settings.seeds)) for result in row]
                rows.append([markdown_text(key), f"`{metric}`", *entries])
    return markdown_table(["Data set", "Metric", *map(COLUMNS.get, methods)], rows)


def setting_label(key: Key, table: Table) -> str:
    has_others = any(other.dataset == key.dataset and other != key for other in table.settings)
    return key.setting or (BASE if has_others else "")


def distance_in(keys: Container[str], prefix: str = "") -> str:
    """Return the one of DISTANCES that a run measured."""
    return next(name for name in DISTANCES if prefix + name in keys)


def entry(result: Result | None, seeds: int, with_published: bool = True) -> str:
    """Return one cell of a table. `seeds` is how many were planned; some may have failed."""
    if not result:
        return ""
    digits = 3
    if result.metric.startswith(DISTANCES):
        digits = 2
    elif result.metric.endswith(("_mae", "_mse")) or result.metric in KERNEL_DISTANCES:
        digits = 4
    text = f"{result.mean:.{digits}f}"
    if result.std is not None:
        text += f" ± {result.std:.{digits}f}"
    if result.seeds < seeds:
        text += f", {result.seeds} of {seeds} seeds"
    if with_published and result.published is not None:
        text += f" ({result.published:g})"
    return text


def _not_comparable(settings: dict[Key, Settings]) -> list[str]:
    rows = []
    for key, each in settings.items():
        original = published.MODELLED_ON.get(key.dataset, key.dataset)
        for metric, theirs in published.values(original).items():
            reason = published.why_not_comparable(metric, each.params)
            if reason:
                entries = [theirs.get(method, "") for method in LABELS]
                rows.append((original, f"`{metric}`", *entries, markdown_text(reason)))
    if not rows:
        return []
    header = ["The paper's data set", "Metric", *LABELS.values(), "Why not comparable"]
    note = "These are the paper's own figures. Do not set them against the numbers above."
    table = markdown_table(header, dict.fromkeys(rows))
    return ["## Published values that are not comparable", note, table]


def _parameters(settings: dict[Key, Settings]) -> str:
    """Return a column for each data set and setting. A parameter that none sets is left out."""
    columns = list(settings.values())
    rows = [["seeds", *(", ".join(map(str, each.seeds)) for each in columns)]]
    keys = dict.fromkeys(key for each in columns for key in each.params)
    for key in keys:
        row = [_shown(key, each.params.get(key, "")) for each in columns]
        if key not in ("dataset", "seed") and any(row):
            rows.append([f"`{key}`", *row])
    return markdown_table(["", *map(markdown_text, settings)], rows)


def _shown(key: str, value: Any) -> str:
    is_unset = value == {} or (value is None and key in PATH_KEYS)
    return "" if is_unset else markdown_text(published.as_written(value))


def _provenance(settings: dict[Key, Settings]) -> str:
    rows = [(markdown_text(key), each.hardware, each.code) for key, each in settings.items()]
    return markdown_table(["Data set", "Hardware", "Code"], rows)
